"""Release a population: read the homes once, measure them privately, and generate new ones."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from tempfile import TemporaryFile

import numpy as np

from loadveil.errors import InputError, require_extra
from loadveil.fleet.execution.cluster import WorkerPool, open_pool
from loadveil.fleet.execution.journal import REPORT, TABLE, Journal
from loadveil.fleet.execution.runner import FleetPass, describe_failures
from loadveil.fleet.execution.tasks import Job, Task, TaskOutcome
from loadveil.fleet.options import FleetOptions
from loadveil.fleet.population.fidelity import LoadSummary
from loadveil.fleet.population.generator import PopulationModel, draw_homes
from loadveil.fleet.population.ledger import Measurement, PrivacyLedger
from loadveil.fleet.population.options import Population
from loadveil.fleet.population.period import PublicPeriod, infer_period
from loadveil.fleet.population.private_statistics import FeatureStore, extract_features
from loadveil.fleet.population.publication import (
    PART_VALUES,
    PartRequest,
    build_manifest,
    list_own_files,
)
from loadveil.fleet.population.result import PopulationResult, build_population_page
from loadveil.fleet.storage.discovery import Fleet, open_fleet
from loadveil.fleet.storage.locations import Location, escape_surrogates
from loadveil.fleet.storage.pseudonyms import MANIFEST, hash_name
from loadveil.formats.options import ReadOptions
from loadveil.grid import Grid
from loadveil.progress import report_progress
from loadveil.report.formatting import format_count
from loadveil.report.page import render_page
from loadveil.trace import Trace

_PERIOD_SAMPLE_SIZE = 100
_BATCH_VALUES, _MAX_BATCH_SIZE = 600_000, 64


@dataclass(frozen=True, repr=False)
class GridJob(Job):
    def process_home(self, home: Trace, task: Task) -> TaskOutcome:
        grid = home.grid
        return TaskOutcome({"grid": Grid(grid.start_s, grid.step_s, grid.count, grid.zone)})


@dataclass(frozen=True, repr=False)
class FeatureJob(Job):
    period: PublicPeriod

    def process_home(self, home: Trace, task: Task) -> TaskOutcome:
        features, readings_w = extract_features(home, self.period)
        return TaskOutcome(arrays={"features": features, "readings_w": readings_w})


def release_population(
    source: Location,
    directory: Location,
    private_directory: Location,
    settings: Population,
    seed: int | None,
    reading: ReadOptions,
    execution: FleetOptions,
) -> PopulationResult:
    """Write synthetic homes to ``directory``. ``seed`` fixes the generator, and never the noise."""
    require_extra("fleet", "a population", "opendp")
    with open_fleet(source, execution.home_column, [directory, private_directory]) as fleet:
        journal = Journal("release", GridJob(reading), private_directory, {})
        ledger = PrivacyLedger(private_directory)
        earlier_files = list_own_files(directory, ledger.entries)
        order = sorted(fleet.names, key=hash_name)  # neighbouring names may be similar homes
        with open_pool(execution, len(order)) as pool:
            period = _choose_period(fleet, order, settings, reading, pool)
            with TemporaryFile() as file:
                features = FeatureStore(period, file)
                real, failures = _read_homes(fleet, order, reading, features, pool)
                measurement = ledger.obtain_measurement(features, settings)
            if refusal := measurement.statistics.describe_refusal(settings.delta):
                omitted = [f"{len(failures):,} failed: {describe_failures(failures)}"]
                spent = _describe_total_budget(ledger)
                raise InputError("; ".join([refusal, spent, *omitted * bool(failures)]))
            for earlier in earlier_files:
                earlier.remove()
            home_count = settings.homes or round(measurement.statistics.home_count)
            synthetic = _write_homes(measurement, home_count, seed, directory, pool)
    manifest = build_manifest(settings, measurement.statistics, home_count, measurement.identifier)
    (directory / MANIFEST).write(json.dumps(manifest, indent=2).encode() + b"\n")
    notes = [
        f"Share only the directory {directory}. These figures and {private_directory} have no "
        "privacy guarantee: keep them private.",
        _describe_budget(ledger, measurement),
    ]
    if inferred := _list_inferred_settings(settings, reading):
        notes.append(
            "These settings were inferred from the real homes, and are published with no privacy "
            f"guarantee: {', '.join(inferred)}. Give them, so that no home affects them."
        )
    if period.zone is None:
        notes.append("The files give no time zone, so days follow UTC: give `tz` for local days.")
    paths = str(private_directory / TABLE), str(private_directory / REPORT)
    result = PopulationResult(
        manifest, real, synthetic, failures, measurement.is_reused, notes, *paths
    )
    report = render_page(build_population_page(result)).encode(errors="replace")
    journal.write_summaries({TABLE: result.to_csv().encode(), REPORT: report})
    return result


def _list_inferred_settings(settings: Population, reading: ReadOptions) -> list[str]:
    given = {
        "`first_day`": settings.first_day,
        "`last_day`": settings.last_day,
        "`step`": reading.step,
        "`tz`": reading.tz,
    }
    return [name for name, value in given.items() if value is None]


def _choose_period(
    fleet: Fleet, order: Sequence[str], settings: Population, reading: ReadOptions, pool: WorkerPool
) -> PublicPeriod:
    """Use the given period, step and zone. Any that is missing comes from a sample of the homes."""
    if settings.first_day and settings.last_day and reading.step and reading.tz:
        return PublicPeriod(settings.first_day, settings.last_day, reading.step, reading.tz)
    sample = FleetPass("Finding the period", fleet, order[:_PERIOD_SAMPLE_SIZE], GridJob(reading))
    outcomes = dict(sorted(sample.iterate_batched_outcomes(pool, _MAX_BATCH_SIZE // 4)))
    if not (grids := [outcome.row["grid"] for outcome in outcomes.values() if not outcome.error]):
        reasons = describe_failures({name: str(item.error) for name, item in outcomes.items()})
        raise InputError(f"all {len(outcomes):,} homes that were tried failed: {reasons}")
    return infer_period(grids, settings.first_day, settings.last_day)


def _read_homes(
    fleet: Fleet,
    order: Sequence[str],
    reading: ReadOptions,
    features: FeatureStore,
    pool: WorkerPool,
) -> tuple[LoadSummary, dict[str, str]]:
    """Add each home to ``features``. Return the fidelity figures, and the homes that failed."""
    real, failures = LoadSummary(period := features.period), {}
    batch_size = min(_BATCH_VALUES // len(period.grid), _MAX_BATCH_SIZE)
    homes = FleetPass("Measuring", fleet, order, FeatureJob(reading, period))
    for name, outcome in homes.iterate_batched_outcomes(pool, max(batch_size, 1)):
        if outcome.error:
            failures[name] = escape_surrogates(outcome.error)
            continue
        record, readings_w = outcome.arrays["features"], outcome.arrays["readings_w"]
        features.add_home(record, readings_w)
        real.add_home(readings_w, float(record["export_w"]))
    return real, dict(sorted(failures.items()))


def _write_homes(
    measurement: Measurement, count: int, seed: int | None, directory: Location, pool: WorkerPool
) -> LoadSummary:
    """Generate and write the parts. No argument depends on the real homes, except through noise."""
    noisy, seed = measurement.statistics, measurement.generator_seed if seed is None else seed
    homes = draw_homes(noisy, count, np.random.default_rng(seed))
    model, synthetic = PopulationModel(noisy, homes), LoadSummary(noisy.period)
    part_size = PART_VALUES // len(noisy.period.grid)
    requests: Iterator[PartRequest] = (
        PartRequest(
            model, homes[first : first + part_size], first + 1, seed, measurement.identifier
        )
        for first in range(0, count, part_size)
    )
    parts = pool.map_unordered(
        lambda request: (request.file_name, *pool.call_function(request.generate_part)), requests
    )
    with closing(parts):
        for name, content, imports_w, export_levels_w in parts:
            (directory / name).write(content)
            for readings_w, export_level_w in zip(imports_w, export_levels_w, strict=True):
                synthetic.add_home(readings_w, float(export_level_w))
            report_progress("Generating", len(synthetic.levels_w), count)
    return synthetic


def _describe_budget(ledger: PrivacyLedger, measurement: Measurement) -> str:
    reused = "This run reused the earlier noisy statistics, and spent no budget. "
    return (
        f"{reused * measurement.is_reused}Privacy budgets add up over releases of the same homes. "
        f"{_describe_total_budget(ledger)}."
    )


def _describe_total_budget(ledger: PrivacyLedger) -> str:
    return (
        f"{ledger.directory} records {format_count(len(ledger.entries), 'measurement')}: in total, "
        f"epsilon {ledger.sum_spent('epsilon'):.3g} and delta {ledger.sum_spent('delta'):.3g}"
    )
