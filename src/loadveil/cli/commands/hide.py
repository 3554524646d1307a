"""``loadveil hide``."""

import shlex
from pathlib import Path

from loadveil.battery.hiding import hide
from loadveil.battery.run import Run
from loadveil.cli import format_option
from loadveil.cli.controllers import HideOptions
from loadveil.cli.options import AsJson, Output, Reading, read_input
from loadveil.cli.output import print_json, print_lines, show_progress
from loadveil.evaluation.scoring.away_mode import audit_away_mode
from loadveil.formats.options import ReadOptions
from loadveil.formats.tariffs.loading import list_tariff_inputs
from loadveil.formats.writing import check_suffix, write
from loadveil.grid import format_days
from loadveil.outputs import check_output
from loadveil.report.formatting import format_money
from loadveil.report.simulation import describe_away, describe_demand_windows, describe_home


def run_hide(
    file: Path,
    /,
    *,
    output: Output,
    options: HideOptions = HideOptions(),
    json: AsJson = False,
    reading: Reading = ReadOptions(),
) -> None:
    """Simulate a battery that hides the load and cuts the bill.

    Parameters
    ----------
    file
        The home's readings.
    """
    check_suffix(output)
    check_output(output, *reading.list_inputs(file), *list_tariff_inputs(options.tariff))
    controller = options.create_controller()
    with show_progress():
        home, assumptions = read_input(file, reading)
        settings = {"method": controller, "seed": options.seed, **dict(options.home)}
        run = hide(home, options.battery, options.tariff, **settings)
        write(run.meter, output, run.get_detail_columns() if options.details else None)
        away = audit_away_mode(run)
    if json:
        print_json(run.summary() | ({"away": away.summary()} if away else {}))
        return
    print_lines(*assumptions, *describe_home(home, run.pass_through), *_describe_run(run))
    print_lines(*describe_demand_windows(home, run.tariff), *describe_away(away, run.tariff))
    warning = " It holds the true load, so do not share it." if options.details else ""
    command = _format_audit_command(file, output, options, reading)
    print_lines(f"Wrote {output}.{warning}", f"Test it with: {command}")


def _format_audit_command(
    file: Path, output: Path, options: HideOptions, reading: ReadOptions
) -> str:
    arguments = ["loadveil", "audit", str(file), "--protected", str(output)]
    # A meter's index in the file may be printed, but never its serial number.
    meter = "METER" if len(reading.meter or "") > 3 else reading.meter
    shared = {"tariff": options.tariff, "pass_through": options.home.pass_through}
    for name, values in (shared | dict(reading) | {"meter": meter}).items():
        values = values if isinstance(values, tuple) else [values]
        arguments += (
            f"{format_option(name, None)}={value}" for value in values if value is not None
        )
    return shlex.join(arguments)


def _describe_run(run: Run) -> list[str]:
    lines = [
        f"Simulated {run.method} on a {run.battery.capacity_kwh:g} kWh battery over "
        f"{format_days(run.days)}, in {run.cycles:.1f} full cycles."
    ]
    if run.tariff is None:
        lines.append("No saving is claimed without --tariff.")
    else:
        amounts = run.bill_without, run.bill_with, run.wear_cost
        before, after, wear = (format_money(amount or 0.0, run.tariff) for amount in amounts)
        change = ""
        if run.saving is not None:
            change = f", {abs(run.saving):.1%} {'less' if run.saving >= 0 else 'more'}"
        lines.append(
            f"On {run.tariff.name} the bill goes from {before} to {after}{change}. "
            f"Wear costs {wear}."
        )
        if (remaining_kwh := run.stored_kwh[-1]) > 0.02 * run.home.grid.sum_kwh(run.home.mains):
            lines.append(
                f"That bill includes {remaining_kwh:.1f} kWh that is still in the battery."
            )
    return [*lines, f"The load showed for {run.exposed_minutes:,.0f} exposed minutes."]
