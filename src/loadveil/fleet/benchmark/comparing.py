"""The public entry point of the benchmark."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from loadveil.battery.methods import CONTROLLERS
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.errors import InputError
from loadveil.evaluation.protocol import Attack
from loadveil.evaluation.registry import ATTACKS
from loadveil.fleet.benchmark import specifications
from loadveil.fleet.benchmark.latex import render_latex
from loadveil.fleet.benchmark.manifest import render_manifest
from loadveil.fleet.benchmark.options import DEFAULT_TARIFF, BenchmarkOptions
from loadveil.fleet.benchmark.page import build_benchmark_page
from loadveil.fleet.benchmark.result import BenchmarkResult
from loadveil.fleet.benchmark.trials import BenchmarkJob
from loadveil.fleet.execution.cluster import open_pool
from loadveil.fleet.execution.journal import REPORT, TABLE, Journal
from loadveil.fleet.execution.runner import FleetPass, load_fleet_tariff
from loadveil.fleet.options import FleetOptions
from loadveil.fleet.results import render_csv
from loadveil.fleet.storage.discovery import HomeDirectory, open_fleet
from loadveil.fleet.storage.locations import Location
from loadveil.fleet.storage.pseudonyms import MANIFEST
from loadveil.formats.arguments import TariffLike
from loadveil.formats.options import ReadOptions
from loadveil.outputs import PathLike
from loadveil.plugins import create_plugin
from loadveil.report.page import render_page
from loadveil.tariff import PRESETS, Tariff

TRIALS, DIFFERENCES, LATEX = "trials.csv", "differences.csv", "table.tex"
OUTPUTS = (TRIALS, TABLE, DIFFERENCES, LATEX, MANIFEST, REPORT)
MAX_TRIALS_PER_HOME = 10_000

type BatteryLike = Battery | Mapping[str, Any]


def compare_fleet(
    source: PathLike,
    output: PathLike,
    batteries: Battery | Sequence[BatteryLike] = Battery(),
    tariffs: TariffLike | Sequence[TariffLike] = DEFAULT_TARIFF,
    *,
    methods: specifications.Methods = (),
    attacks: Sequence[str | Attack] = (),
    home: HomeOptions | Mapping[str, Any] = HomeOptions(),
    reading: ReadOptions | Mapping[str, Any] = ReadOptions(),
    **options: Any,
) -> BenchmarkResult:
    """Run each controller (by default, all) in each home of ``source``, and report into ``output``.

    Every battery is run on every tariff. ``attacks`` add columns beside the timing and daily leaks.
    Homes that an earlier call finished are not done again. ``options`` are the fields of
    ``BenchmarkOptions`` and of ``FleetOptions``. A manifest's ``settings`` are keyword arguments.
    """
    execution = FleetOptions(
        **{k: options.pop(k) for k in FleetOptions.model_fields & options.keys()}
    )
    protocol, reading = BenchmarkOptions(**options), ReadOptions.model_validate(reading)
    directory = Location.parse(output)
    labelled = specifications.label_methods(methods or CONTROLLERS.keys())
    tariff_specs, attacks = _wrap_single(tariffs), _wrap_single(attacks)
    job = BenchmarkJob(
        reading,
        _load_tariffs(tariff_specs, reading, directory),
        _label_batteries(_wrap_single(batteries)),
        specifications.create_methods(labelled),
        _create_attacks(attacks),
        tuple(range(protocol.seed, protocol.seed + protocol.seeds)),
        protocol.warm_up_days,
        protocol.adaptive_attack,
        HomeOptions.model_validate(home),
    )
    _check_trial_count(job)
    with open_fleet(Location.parse(source), execution.home_column, [directory]) as fleet:
        names = _select_homes(fleet.names, protocol.homes)
        journal = Journal("compare", job, directory, {}, OUTPUTS)
        with open_pool(execution, len(names)) as pool:
            results = FleetPass("Comparing", fleet, names, job).collect_results(pool, journal)
    trials = [
        {"home": name} | trial for name, row in results.rows.items() for trial in row["trials"]
    ]
    paths = {name: str(directory / name) for name in OUTPUTS}
    result = BenchmarkResult(job, trials, results.failures, results.resumed, paths)
    arguments = {
        "methods": {label: specifications.specify_method(x) for label, x in labelled.items()},
        "attacks": [x if isinstance(x, str) else specifications.get_class_path(x) for x in attacks],
        "tariffs": list(map(_specify_tariff, tariff_specs)),
        "homes": protocol.homes,
        "home_column": execution.home_column,
    }
    # A table is split into temporary files, whose checksums would match nothing of the user's.
    kinds = ("readings", "files") if isinstance(fleet, HomeDirectory) else ("readings",)
    checksums = {name: {kind: row[kind] for kind in kinds} for name, row in results.rows.items()}
    journal.write_summaries(_render_outputs(result, arguments, checksums))
    return result


def _wrap_single(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _load_tariffs(
    specs: Iterable[TariffLike], reading: ReadOptions, directory: Location
) -> dict[str, Tariff]:
    tariffs = (load_fleet_tariff(spec, reading, [directory]) for spec in specs)
    presets = {tariff: name for name, tariff in PRESETS.items()}  # their own names hold advice
    return specifications.number_duplicates((presets.get(x, x.name), x) for x in tariffs if x)


def _specify_tariff(spec: TariffLike) -> str:
    if isinstance(spec, Tariff):
        return spec.name
    return str(Location.parse(str(spec))) if "://" in str(spec) else str(spec)  # drops any token


def _label_batteries(given: Iterable[BatteryLike]) -> dict[str, Battery]:
    batteries = map(Battery.model_validate, given)
    return specifications.number_duplicates((specifications.label_battery(x), x) for x in batteries)


def _create_attacks(attacks: Iterable[str | Attack]) -> tuple[Attack, ...]:
    """The leaks are always measured, so naming them adds nothing."""
    others = (item for item in attacks if not (isinstance(item, str) and item.lower() == "leaks"))
    return tuple(create_plugin(item, ATTACKS, Attack) for item in others)


def _check_trial_count(job: BenchmarkJob) -> None:
    count = len(job.tariffs) * len(job.batteries) * len(job.methods) * len(job.seeds)
    if not 0 < count <= MAX_TRIALS_PER_HOME:
        raise InputError(
            f"the tariffs, batteries, controllers and seeds make {count:,} runs for each home: "
            f"give between 1 and {MAX_TRIALS_PER_HOME:,}"
        )


def _select_homes(names: Sequence[str], patterns: Sequence[str]) -> Sequence[str]:
    selected, known = set[str](), set(names)
    for pattern in patterns:
        matches = {pattern} & known or {name for name in names if fnmatchcase(name, pattern)}
        if not matches:
            raise InputError(f"`homes` has {pattern!r}, which matches no home: one is {names[0]!r}")
        selected |= matches
    return [name for name in names if name in selected] if patterns else names


def _render_outputs(
    result: BenchmarkResult,
    arguments: Mapping[str, Any],
    checksums: Mapping[str, Mapping[str, Any]],
) -> dict[str, bytes]:
    texts = {
        TRIALS: render_csv(result.to_frame()),
        TABLE: render_csv(result.to_summary_frame()),
        DIFFERENCES: render_csv(result.to_difference_frame()),
        LATEX: render_latex(result),
        REPORT: render_page(build_benchmark_page(result)),
    }
    contents = {name: text.encode(errors="replace") for name, text in texts.items()}
    return contents | {
        MANIFEST: render_manifest(result.job, arguments, checksums, contents[TRIALS])
    }
