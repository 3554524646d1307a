"""Step 3: compare batteries and controllers on the home's own tariff."""

import re
from dataclasses import replace
from datetime import date

from loadveil.app.commands import list_options
from loadveil.app.forms import (
    FieldError,
    FieldGroup,
    FieldRows,
    Form,
    FormField,
    FormValues,
    create_settings,
    get_value,
)
from loadveil.app.steps.protocol import Step, StepInputs, StepResult, export_report, export_summary
from loadveil.app.steps.tariff_form import build_tariff_group, parse_tariff
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.evaluation.comparison import DEFAULT_SIZES_KWH, Comparison, compare
from loadveil.evaluation.offers import Offer
from loadveil.report.blocks import Tile
from loadveil.report.comparison import build_comparison_page
from loadveil.report.formatting import format_dates, format_money, format_percent
from loadveil.trace import Trace

_MAX_SIZES, _MAX_HOLIDAYS = 6, 12
_SIZES = FormField(
    "sizes_kwh",
    "Sizes to compare, in kWh",
    hint="Usable capacity. If you have a battery, enter its size.",
    default=", ".join(f"{size:g}" for size in DEFAULT_SIZES_KWH),
)
_BATTERY = FieldGroup(
    "The battery",
    [
        _SIZES,
        FormField("power_kw", "Inverter power, in kW", "number", default=f"{Battery().power_kw:g}"),
        FormField("price_per_kwh", "Price per kWh of capacity", "number", "If you have a quote."),
        FormField("install_price", "Installation price", "number", "The quote's fixed part."),
    ],
)


def _build_default_field(name: str, label: str, hint: str = "") -> FormField:
    default = (Battery.model_fields | Offer.model_fields)[name].default
    return FormField(name, label, "number", hint, default="" if default is None else f"{default:g}")


_ADVANCED = FieldGroup(
    "More about the battery",
    [
        _build_default_field("efficiency", "Round-trip efficiency", "As a fraction: 0.9 is 90%."),
        _build_default_field("life_years", "Life, in years"),
        _build_default_field("grid_limit_kw", "Import limit, in kW", "Charging stays below it."),
        _build_default_field("charge_power_kw", "Charge limit, in kW", "If below the inverter's."),
        _build_default_field("discharge_power_kw", "Discharge limit, in kW"),
    ],
    is_collapsed=True,
)


_HOLIDAY_ROWS = [
    (
        FormField(f"away_first_{number}", "First day away", "date"),
        FormField(f"away_last_{number}", "Last day away", "date"),
    )
    for number in range(1, _MAX_HOLIDAYS + 1)
]
_HOLIDAYS = FieldGroup(
    "Holidays",
    [
        FieldRows("holiday", _HOLIDAY_ROWS),
        FormField("dump_load_kw", "Dump load, in kW", "number", "Such as a water heater."),
        FormField("dump_limit_kwh", "Dump limit, in kWh a day", "number", "The most that it uses."),
    ],
    "An empty home uses less, which a battery alone cannot hide for long. Enter holidays within "
    "these readings to simulate hiding them with a load that uses up energy.",
)


def _parse_holidays(values: FormValues, trace: Trace) -> list[str]:
    ranges, start, end = [], trace.start.date(), trace.grid.to_datetime(trace.grid.end_s - 1).date()
    for row in _HOLIDAY_ROWS:
        if not any(get_value(values, item) for item in row):
            continue
        earliest = start
        for item in row:
            try:
                day = date.fromisoformat(get_value(values, item))
            except ValueError:
                day = date.min
            if not earliest <= day <= end:
                raise FieldError(item.name, f"enter a day from {format_dates(earliest, end)}")
            earliest = day
        ranges.append("..".join(get_value(values, item) for item in row))
    return ranges


def _build_solar_and_car_group(trace: Trace) -> FieldGroup:
    hint = "The most that the battery may sell to the grid. With 0, it never does."
    fields = [_build_default_field("export_limit_kw", "Export limit, in kW", hint)]
    notes = ["The file has no solar output or export, so the home is simulated without solar."]
    if trace.solar is not None or trace.export_kwh:
        notes = ["Solar comes from the file. Enter the export price above."]
    if trace.appliances:
        choices = {"none": "None"} | {name: name for name in trace.appliances}
        default = next(iter(trace.find_pass_through()), "none")
        hint = "The battery neither serves nor hides this column."
        fields.append(FormField("pass_through", "Car charger", "select", hint, choices, default))
    else:
        notes.append("A car without a column of its own counts as part of the home's load.")
    return FieldGroup("Solar and car", fields, " ".join(notes))


def _build_form(inputs: StepInputs) -> Form:
    trace = inputs.home.trace
    tariff = build_tariff_group(trace.zone, inputs.upload)
    return Form(
        [tariff, _BATTERY, _build_solar_and_car_group(trace), _HOLIDAYS, _ADVANCED],
        "Compare batteries",
    )


def _compare_batteries(inputs: StepInputs) -> StepResult:
    home, values, form = inputs.home, inputs.values, _build_form(inputs)
    fields = list(form.fields.values())
    tariff, tariff_option = parse_tariff(values, inputs.upload, home.trace.zone)
    if len(sizes := re.findall(r"[^\s,;]+", get_value(values, _SIZES))) > _MAX_SIZES:
        raise FieldError(_SIZES.name, f"enter at most {_MAX_SIZES} sizes")
    offer = create_settings(Offer, values, fields, sizes_kwh=sizes)
    battery = create_settings(Battery, values, fields)
    car = form.fields.get("pass_through")
    if get_value(values, form.fields["dump_limit_kwh"]) and not values.get("dump_load_kw"):
        raise FieldError("dump_load_kw", "a dump limit needs a dump load: enter its power")
    options = create_settings(
        HomeOptions,
        values,
        fields,
        pass_through=(get_value(values, car) or car.default,) if car else None,
        away=_parse_holidays(values, home.trace),
    )
    result = compare(home.trace, battery, tariff, offer=offer, **dict(options))
    page = build_comparison_page(result)
    settings = list_options(offer, battery, options)
    return StepResult(
        replace(page, tiles=page.tiles or _build_tiles(result)),
        home.build_command("compare", tariff=tariff_option, **settings, output="comparison.html"),
        [export_report("comparison", page, inputs), export_summary("comparison", result.summary())],
    )


def _build_tiles(result: Comparison) -> list[Tile]:
    best, tariff = result.recommendation, result.tariff
    assert tariff, "the form requires one"
    tiles = [Tile("Best fit", "No battery", "none of those tried pays")]
    if best:
        tiles = [
            Tile("Best fit", f"{best.capacity_kwh:g} kWh", f"run by {best.method}"),
            Tile("Saves a year", format_money(best.yearly_saving or 0, tariff, 0), "on the bill"),
        ]
        if best.timing.conclusive:
            detail = "of the hour-by-hour pattern"
            tiles.append(Tile("Still recovered", format_percent(best.leak), detail))
    if cost := result.privacy_cost:
        amount = format_money(max(cost.yearly_cost, 0), tariff, 0)
        detail = f"{cost.option.method} against {cost.baseline.method}"
        tiles.append(Tile("Privacy costs a year", amount, detail))
    return tiles


STEP = Step(
    "battery",
    "A battery",
    "Would a battery help?",
    "A battery can hide your routine from the meter, and often cuts the bill. Loadveil simulates "
    "each size and controller on your readings, and attacks the result.",
    "Simulating batteries",
    _build_form,
    _compare_batteries,
    edit_label="Change the tariff or the battery",
)
