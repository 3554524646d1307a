"""``loadveil audit``."""

from pathlib import Path

from loadveil.battery.methods import DEFAULT_CONTROLLER
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.cli.controllers import BatteryOptions, Home, Tuning, create_controllers
from loadveil.cli.options import (
    AdaptiveAttack,
    AsJson,
    Attacks,
    Reading,
    ReportPath,
    TariffSpec,
    UnusedSeed,
    read_input,
)
from loadveil.cli.output import (
    print_json,
    print_lines,
    print_report_path,
    print_table,
    show_progress,
)
from loadveil.errors import InputError
from loadveil.evaluation.auditing import audit
from loadveil.evaluation.comparison import build_battery_attacker
from loadveil.evaluation.pairing import BatteryColumns
from loadveil.formats.arguments import as_tariff
from loadveil.formats.battery_details import read_battery_w, read_stored_kwh
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import read_secondary
from loadveil.formats.tariffs.loading import list_tariff_inputs
from loadveil.outputs import check_output
from loadveil.report.auditing import page as audit_page
from loadveil.report.auditing import summary as audit_summary
from loadveil.report.auditing.defence_sections import build_score_table
lazy from loadveil.report.page import write_page


def run_audit(
    file: Path,
    /,
    *,
    protected: Path | None = None,
    output: ReportPath = None,
    tariff: TariffSpec = None,
    attacks: Attacks = (),
    adaptive_attack: AdaptiveAttack = False,
    method: str = DEFAULT_CONTROLLER,
    seed: UnusedSeed = None,
    json: AsJson = False,
    battery: BatteryOptions = Battery(),
    options: Home = HomeOptions(),
    tuning: Tuning = Tuning(),
    reading: Reading = ReadOptions(),
) -> None:
    """Show what a meter reveals, and what a defence leaves of it.

    Parameters
    ----------
    file
        The home's true readings.
    protected
        The same home after a defence: what hide or release wrote, or a meter behind a battery.
    method
        For the adaptive attack: the controller that made the protected file. Give its battery too.
    """
    check_output(output, *reading.list_inputs(file, protected), *list_tariff_inputs(tariff))
    (controller,) = create_controllers([method], tuning)
    if adaptive_attack and protected is None:
        raise InputError("`adaptive_attack` needs the meter behind the battery: add `protected`")
    with show_progress():
        (raw, assumptions), meter, stored_kwh = read_input(file, reading), None, None
        battery_w: BatteryColumns = None, None
        if protected is not None:
            meter = read_secondary(protected, reading)
            stored_kwh = read_stored_kwh(protected, meter.grid)
            battery_w = read_battery_w(file, raw.grid), read_battery_w(protected, meter.grid)
        prices = as_tariff(tariff, raw)
        attacker = build_battery_attacker(battery, prices, controller, options)
        result = audit(
            raw,
            meter,
            prices,
            stored_kwh=stored_kwh,
            battery_w=battery_w,
            attacks=attacks,
            pass_through=options.pass_through,
            adaptive_attack=attacker if adaptive_attack else None,
        )
        if output is not None:
            write_page(audit_page.build_audit_page(result), output)
    if json:
        print_json(result.summary())
        return
    print_lines(*assumptions, *audit_summary.summarise_audit(result))
    scores = build_score_table(result.findings, meter is not None)
    print_table(scores.headers, scores.rows)
    print_lines(*audit_summary.describe_attacker(result.findings))
    print_report_path(output)
