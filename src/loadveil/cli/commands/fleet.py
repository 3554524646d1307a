"""``loadveil fleet audit``, ``hide``, ``compare`` and ``release``. Dask is imported lazily."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.cli.controllers import BatteryOptions, HideOptions, Home
from loadveil.cli.options import AsJson, Attacks, Reading, TariffSpec, UnusedSeed, flatten_options
from loadveil.cli.output import print_json, print_lines, print_table, show_progress
from loadveil.cli.releases import ReleaseOptions
from loadveil.errors import format_settings
from loadveil.fleet.benchmark.options import DEFAULT_TARIFF, BenchmarkOptions
from loadveil.fleet.options import FleetOptions
from loadveil.fleet.population.options import POPULATION, Population, reject_per_home_settings
from loadveil.formats.options import ReadOptions
from loadveil.releases.methods import RELEASES
from loadveil.releases.protocol import Release
lazy from loadveil.fleet.auditing import audit_fleet
lazy from loadveil.fleet.benchmark import tables
lazy from loadveil.fleet.benchmark.comparing import TRIALS, compare_fleet
lazy from loadveil.fleet.benchmark.result import BenchmarkResult
lazy from loadveil.fleet.benchmark.specifications import parse_battery
lazy from loadveil.fleet.hiding import hide_fleet
lazy from loadveil.fleet.page import build_spread_table, summarise_fleet
lazy from loadveil.fleet.population.result import PopulationResult
lazy from loadveil.fleet.releasing import release_fleet
lazy from loadveil.fleet.results import FleetResult

FleetSource = Annotated[
    str,
    Parameter(
        help="A directory with a file or directory for each home, or Parquet with a home column. "
        "It may be an fsspec URL."
    ),
]
OutputDirectory = Annotated[
    str, Parameter(name=["--output", "-o"], help="Directory to write to. It may be an fsspec URL.")
]
Execution = Annotated[FleetOptions, flatten_options("Fleet")]
MultipleStrings = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]
_MAX_FAILURES_SHOWN = 20


@Parameter(name="*")
@dataclass(frozen=True)
class FleetReleaseOptions(ReleaseOptions):
    method: Annotated[
        str, Parameter(help=f"{POPULATION}, {', '.join(RELEASES)}, or module:Class.")
    ] = POPULATION

    def select_method(self, reading: ReadOptions) -> str | Release:
        if self.method.lower() != POPULATION:
            return self.create_method(reading)
        reject_per_home_settings(dict.fromkeys(sorted(self.settings.model_fields_set), True))
        return POPULATION


def run_audit(
    source: FleetSource,
    /,
    *,
    output: OutputDirectory,
    protected: str | None = None,
    key: str | None = None,
    tariff: TariffSpec = None,
    attacks: Attacks = (),
    seed: UnusedSeed = None,
    json: AsJson = False,
    execution: Execution = FleetOptions(),
    reading: Reading = ReadOptions(),
) -> int:
    """Attack every home, and try to trace weeks to their home.

    Parameters
    ----------
    protected
        A directory of the same homes after a defence: what fleet hide or fleet release wrote.
    key
        That release's key file, if it is not where fleet release puts it by default.
    """
    settings = {"key": key, "attacks": attacks, "reading": reading, **dict(execution)}
    with show_progress():
        result = audit_fleet(source, output, protected, tariff, **settings)
    return _print_result(result, json)


def run_hide(
    source: FleetSource,
    /,
    *,
    output: OutputDirectory,
    options: HideOptions = HideOptions(),
    json: AsJson = False,
    execution: Execution = FleetOptions(),
    reading: Reading = ReadOptions(),
) -> int:
    """Simulate a battery in every home, and write each meter to OUTPUT/<home>.parquet."""
    settings = {
        "details": options.details,
        "seed": options.seed,
        "home": options.home,
        "reading": reading,
        **dict(execution),
    }
    with show_progress():
        method = options.create_controller()
        result = hide_fleet(
            source, output, options.battery, options.tariff, method=method, **settings
        )
    return _print_result(result, json)


def run_compare(
    source: FleetSource,
    /,
    *,
    output: OutputDirectory,
    methods: Annotated[MultipleStrings, Parameter(alias="--method")] = (),
    tariffs: Annotated[MultipleStrings, Parameter(alias="--tariff")] = (DEFAULT_TARIFF,),
    batteries: MultipleStrings = (),
    attacks: Annotated[MultipleStrings, Parameter(alias="--attack")] = (),
    json: AsJson = False,
    protocol: Annotated[
        BenchmarkOptions, flatten_options("Protocol"), Parameter(consume_multiple=True)
    ] = BenchmarkOptions(),
    battery: BatteryOptions = Battery(),
    home: Home = HomeOptions(),
    execution: Execution = FleetOptions(),
    reading: Reading = ReadOptions(),
) -> int:
    """Benchmark controllers over homes, seeds, batteries and tariffs.

    Parameters
    ----------
    methods
        Controllers by name or as module:Class, each with any settings, as in veil,privacy=3.
        The default is all of them. Paired differences are from the first.
    tariffs
        Each is flat, srp-2016, a price such as 0.25, bands such as 0.10,17-21=0.35, or a file.
    batteries
        Capacities in kWh, each with any battery options of its own, as in 13.5,export-limit=5.
    attacks
        Attacks to add to the two leaks: steps, occupancy, appliances, or module:Class.
    """
    settings = {"home": home, "reading": reading, **dict(protocol), **dict(execution)}
    sized_batteries = [parse_battery(text, battery) for text in batteries] or [battery]
    with show_progress():
        result = compare_fleet(
            source, output, sized_batteries, tariffs, methods=methods, attacks=attacks, **settings
        )
    if json:
        print_json(result.summary())
    else:
        _print_benchmark(result)
    _print_failures(result.failures, result.paths[TRIALS])
    return int(result.has_errors)


def run_release(
    source: FleetSource,
    /,
    *,
    output: OutputDirectory,
    options: FleetReleaseOptions = FleetReleaseOptions(),
    population: Annotated[Population, flatten_options(POPULATION)] = Population(),
    private: str | None = None,
    key: str | None = None,
    json: AsJson = False,
    execution: Execution = FleetOptions(),
    reading: Reading = ReadOptions(),
) -> int:
    """Publish synthetic homes with differential privacy, or a copy of every home.

    Parameters
    ----------
    private
        Directory for the summary, the report, the ledger and the key. By default, OUTPUT-private.
    key
        The secret key's file, made if missing. The same key gives the same pseudonyms.
    """
    settings = {
        "private": private,
        "key": key,
        "seed": options.seed,
        "reading": reading,
        **dict(execution),
        **population.model_dump(exclude_unset=True),
    }
    with show_progress():
        method, train = options.select_method(reading), options.read_training(reading)
        result = release_fleet(
            source, output, method, tariff=options.tariff, train=train, **settings
        )
    return _print_result(result, json)


def _print_result(result: FleetResult | PopulationResult, json: bool) -> int:
    """Print the result, and return the exit status: 1 if any home failed."""
    if json:
        print_json(result.summary())
    elif not isinstance(result, FleetResult):
        print_lines(result.headline, *result.notes)
        table = result.build_table()
        print_table(table.headers, table.rows)
        print_lines(f"Wrote {result.report_path}")
    else:
        print_lines(*summarise_fleet(result))
        table = build_spread_table(result)
        print_table(table.headers, table.rows)
        resumed = _describe_resumed(result.resumed)
        print_lines(f"{resumed}Wrote {result.table_path} and {result.report_path}")
    _print_failures(result.failures, result.table_path)
    return int(bool(result.failures))


def _print_benchmark(result: BenchmarkResult) -> None:
    print_lines(result.headline, tables.describe_protocol(result.job))
    for board in result.scoreboards:
        for table in (
            tables.build_score_table(result, board),
            tables.build_difference_table(board),
        ):
            if table:
                print_lines("", table.caption)
                print_table(table.headers, table.rows)
        print_lines(*tables.list_caveats(board, len(result.homes)))
    print_lines(f"{_describe_resumed(result.resumed)}Wrote {', '.join(result.paths.values())}")


def _describe_resumed(home_count: int) -> str:
    return f"An earlier run had done {home_count:,} of these. " * bool(home_count)


def _print_failures(failures: Mapping[str, str], table_path: str | None) -> None:
    lines = [f"{home} failed: {format_settings(reason)}" for home, reason in failures.items()]
    if (omitted_count := len(lines) - _MAX_FAILURES_SHOWN) > 0:
        lines[_MAX_FAILURES_SHOWN:] = [f"{omitted_count:,} more failed: see {table_path}"]
    for line in lines:
        sys.stderr.write(f"loadveil: {''.join(c if c.isprintable() else '?' for c in line)}\n")
