"""``loadveil compare``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from loadveil.battery.methods import CONTROLLERS
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.cli.controllers import BatteryOptions, Home, Tuning, create_controllers
from loadveil.cli.options import (
    AdaptiveAttack,
    AsJson,
    Reading,
    ReportPath,
    Seed,
    TariffSpec,
    flatten_options,
    read_input,
)
from loadveil.cli.output import (
    print_json,
    print_lines,
    print_report_path,
    print_table,
    show_progress,
)
from loadveil.evaluation import comparison
from loadveil.evaluation.offers import Offer
from loadveil.formats.options import ReadOptions
from loadveil.formats.tariffs.loading import list_tariff_inputs
from loadveil.outputs import check_output
from loadveil.report import comparison as comparison_page
from loadveil.report import recommendation
from loadveil.report.auditing.summary import describe_attacker
lazy from loadveil.report.page import write_page


def run_compare(
    file: Path,
    /,
    *,
    output: ReportPath = None,
    tariff: TariffSpec = None,
    methods: Annotated[tuple[str, ...], Parameter(alias="--method", consume_multiple=True)] = (),
    seed: Seed = None,
    adaptive_attack: AdaptiveAttack = False,
    json: AsJson = False,
    offer: Annotated[Offer, flatten_options("Buying"), Parameter(consume_multiple=True)] = Offer(),
    battery: BatteryOptions = Battery(),
    options: Home = HomeOptions(),
    tuning: Tuning = Tuning(),
    reading: Reading = ReadOptions(),
) -> None:
    """Weigh saving against leak for each controller and battery size.

    Parameters
    ----------
    file
        The home's readings.
    methods
        The controllers to try, by name or as module:Class. The default is all of them.
    """
    check_output(output, *reading.list_inputs(file), *list_tariff_inputs(tariff))
    controllers = create_controllers(methods or CONTROLLERS, tuning)
    with show_progress():
        home, assumptions = read_input(file, reading)
        result = comparison.compare(
            home,
            battery,
            tariff,
            methods=controllers,
            offer=offer,
            seed=seed,
            adaptive_attack=adaptive_attack,
            **dict(options),
        )
        if output is not None:
            write_page(comparison_page.build_comparison_page(result), output)
    if json:
        print_json(result.summary())
        return
    table = comparison_page.build_option_table(result)
    print_lines(*assumptions, *recommendation.summarise_comparison(result))
    print_lines(" ".join(recommendation.explain_choice(result)))
    print_table(table.headers, table.rows, table.text_columns)
    print_lines(*describe_attacker([option.timing for option in result.options]))
    print_lines(*comparison_page.describe_left_out(result))
    print_report_path(output)
