"""Step 4: a decoy that keeps the totals that its recipient needs."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from loadveil.app.commands import list_options
from loadveil.app.forms import (
    FieldError,
    FieldGroup,
    Form,
    FormField,
    attribute_errors,
    create_settings,
    get_value,
)
from loadveil.app.steps.protocol import Download, Home, Step, StepInputs, StepResult, export_summary
from loadveil.app.steps.tariff_form import build_tariff_group, parse_tariff
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import read
from loadveil.formats.writers.identifiers import Identifiers
from loadveil.formats.writers.output_format import FormatName, OutputFormat
from loadveil.releases.decoy import Decoy
from loadveil.releases.methods import release
from loadveil.releases.released import Released
from loadveil.report import formatting
from loadveil.report.blocks import Block, Details, Page, Section, Table, Tile

_OWED_TRUE_READINGS = "owed"
_LISTED_TOTALS = 8
_RECIPIENT = FormField(
    "keep",
    "Who is the file for?",
    "radio",
    choices={
        "profile": "A comparison site or an installer\nKeeps each month's usual day, hour by hour. "
        "Your routine still shows, but not the days on which you were away.",
        "bill": "Someone who checks one tariff's bill\nKeeps each month's energy in each price "
        "band. It gives the least away, and is wrong for any other tariff.",
        "daily": "Someone who studies use against the weather\nKeeps each day's energy, so days "
        "away still show.",
        _OWED_TRUE_READINGS: "My supplier, a network operator, a subsidy scheme or a court\n"
        "They are owed true readings, so a decoy is not for them.",
    },
    default="profile",
)
_FORMATS = frozendict(
    {
        "source": "The same as my file",
        "plain": "Plain CSV",
        "nem12": "NEM12 (Australia)",
        "green-button": "Green Button XML (North America)",
    }
)
_DATES = (
    FormField("from_date", "First day", "date", "Leave empty for the start of the file."),
    FormField("to_date", "Last day", "date", "Leave empty for its end."),
)
_IDENTIFIERS = FieldGroup(
    "Name and numbers in the file",
    [
        FormField(name, name.replace("_", " ").capitalize(), placeholder=field.default or "")
        for name, field in Identifiers.model_fields.items()
    ],
    "By default the file has placeholders. Fill in only what the recipient's form insists on.",
    is_collapsed=True,
)


def _build_form(inputs: StepInputs) -> Form:
    home = inputs.home
    formats = {k: v for k, v in _FORMATS.items() if k != "source" or home.has_source_layout}
    hint = "" if home.has_source_layout else "Loadveil cannot write your file's own layout."
    layout = FormField("format", "Layout", "select", hint, formats, next(iter(formats)))
    billing_day = FormField(
        "billing_day", "Billing day", "number", "When a month starts.", default="1"
    )
    tariff = build_tariff_group(home.trace.zone, inputs.upload)
    groups = [
        FieldGroup("", [_RECIPIENT]),
        replace(tariff, shown_if=("keep", ["bill"])),
        FieldGroup("The file", [layout, *_DATES, billing_day]),
        _IDENTIFIERS,
    ]
    return Form(groups, "Make the decoy")


def _select_dates(inputs: StepInputs) -> Home:
    home, dates = inputs.home, create_settings(ReadOptions, inputs.values, _DATES)
    if not dates.model_fields_set:
        return home
    reading = home.reading.model_copy(update=dates.model_dump(exclude_unset=True))
    with attribute_errors(min(dates.model_fields_set)):
        return replace(home, reading=reading, trace=read(home.file, reading))


def _release_decoy(inputs: StepInputs) -> StepResult:
    values, fields = inputs.values, _build_form(inputs).fields
    if get_value(values, _RECIPIENT) == _OWED_TRUE_READINGS:
        raise FieldError("keep", "a decoy is invented data: send this party your original file")
    decoy = create_settings(Decoy, values, list(fields.values()))
    identifiers = create_settings(Identifiers, values, _IDENTIFIERS.fields)
    home, tariff, tariff_option = _select_dates(inputs), None, None
    if decoy.keep == "bill":
        tariff, tariff_option = parse_tariff(values, inputs.upload, home.trace.zone)
    format_name = cast(FormatName, get_value(values, fields["format"]))
    with attribute_errors("format"):
        layout = OutputFormat.create(format_name, home.file, home.reading, identifiers)
    result = release(home.trace, decoy, tariff=tariff)
    name = f"decoy{layout.writer.suffixes[0] if layout.writer else '.csv'}"
    with attribute_errors("format"), tempfile.TemporaryDirectory(dir=home.file.parent) as directory:
        notes = layout.write(result.meter, path := Path(directory) / name, tariff)
        content = path.read_bytes()
    options = {"tariff": tariff_option, **list_options(decoy, identifiers), "format": format_name}
    downloads = [
        Download("Download the decoy", name, lambda: content, is_primary=True),
        export_summary("decoy-figures", result.summary()),
    ]
    command = home.build_command("release", **options, output=name)
    return StepResult(_build_page(result, notes), command, downloads)


def _build_page(result: Released, format_notes: list[str]) -> Page:
    meter, fidelity = result.meter, result.fidelity
    cells = result.facts["disclosure"]["cells"]
    tiles = [Tile("Totals kept", f"{len(cells):,}", "and nothing else about the home")]
    tiles += [
        Tile(label, f"{abs(error):.1%}", "against your true readings")
        for label, error in (
            ("Error in energy", fidelity.energy_error),
            ("Error in export", fidelity.export_error),
            ("Error in the bill", fidelity.bill_error),
            ("Error in the usual day", fidelity.profile_error),
        )
        if error is not None
    ]
    cautions = [
        "Tell the recipient that the readings are synthetic.",
        *(note for note in result.notes[1:] if not note.startswith(" ")),  # not the totals
        *format_notes,
    ]
    sections = [
        Section("Before you send it", cautions),
        Section("The totals that it keeps", _build_total_blocks(cells)),
    ]
    answer = ["The decoy is an invented home that has your totals."]
    return Page(
        STEP.title, answer, sections, subtitle=formatting.format_extent(meter.grid), tiles=tiles
    )


def _build_total_blocks(cells: list[dict[str, Any]]) -> list[Block]:
    flows = {"mains": "Import", "export": "Export"}
    rows = [
        [
            cell["dates"],
            f"{flows[cell['channel']]}, {cell['band']}",
            f"{cell['kwh']:,.3f}",
            "" if cell["cost"] is None else f"{cell['cost']:,.2f}",
        ]
        for cell in cells
    ]
    width = 4 if any(row[3] for row in rows) else 3
    headers, rows = ["Dates", "Total", "kWh", "Cost"][:width], [row[:width] for row in rows]
    blocks: list[Block] = [
        "The file also shows its first and last day, its interval and its time zone.",
        Table(headers, rows[:_LISTED_TOTALS], text_columns=2),
    ]
    if rest := rows[_LISTED_TOTALS:]:
        title = formatting.format_count(len(rest), "more total")
        blocks.append(Details(title, [Table(headers, rest, text_columns=2)]))
    return blocks


STEP = Step(
    "share",
    "Share safely",
    "Share safely",
    "Send a decoy in place of your readings: an invented home with the totals that the recipient "
    "needs, and nothing else of yours.",
    "Making the decoy",
    _build_form,
    _release_decoy,
    edit_label="Change the recipient or the layout",
)
