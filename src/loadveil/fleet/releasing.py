"""Release a population, or every home under a pseudonym, into a directory of its own."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from loadveil.errors import InputError
from loadveil.fleet.execution.cluster import WorkerPool, open_pool
from loadveil.fleet.execution.journal import REPORT, TABLE, Journal, remove_temporary_files
from loadveil.fleet.execution.runner import FleetPass, load_fleet_tariff, write_fleet_report
from loadveil.fleet.execution.tasks import Job, Row, Task, TaskOutcome, build_row
from loadveil.fleet.options import FleetOptions
from loadveil.fleet.population.options import POPULATION, Population, reject_per_home_settings
from loadveil.fleet.results import FleetMetric, FleetResult
from loadveil.fleet.storage.discovery import Fleet, open_fleet
from loadveil.fleet.storage.locations import Location
from loadveil.fleet.storage.pseudonyms import (
    KEY_FILE,
    RELEASED,
    generate_key,
    get_private_directory,
    make_pseudonyms,
    read_key,
)
from loadveil.formats.arguments import TariffLike, TraceLike, as_trace
from loadveil.formats.options import ReadOptions
from loadveil.formats.writing import serialize_parquet
from loadveil.outputs import PathLike
from loadveil.releases.decoy.method import is_same_home
from loadveil.releases.methods import check_training, create_release, release
from loadveil.releases.protocol import Release
from loadveil.tariff import Tariff
from loadveil.trace import Trace
lazy from loadveil.fleet.population.releasing import release_population
lazy from loadveil.fleet.population.result import PopulationResult

MEASURES = (
    FleetMetric("bill_error", "Bill error", ".2%", "largest", "As a share of the true bill."),
    FleetMetric("energy_error", "Energy error", ".2%", "largest", "As a share of the true import."),
    FleetMetric("export_error", "Export error", ".2%", "largest", "As a share of the true export."),
    FleetMetric(
        "profile_error",
        "Profile error",
        ".1%",
        "highest",
        "The error in energy by month, weekday or weekend, and hour, as a share of all energy.",
    ),
    FleetMetric(
        "mean_absolute_change_w",
        "Mean change in a reading (W)",
        ",.1f",
        None,
        "How far the released readings are from the true ones.",
    ),
)
_PUBLISHED = "whose readings would be published: give public data as donors"
_FILE_TIME_S = 946_728_000  # noon on 1 January 2000, which a zip can hold in any zone


@dataclass(frozen=True, repr=False)
class ReleaseJob(Job):
    method: Release
    tariff: Tariff | None
    train: Trace | None

    def process_home(self, home: Trace, task: Task) -> TaskOutcome:
        # Copy the method, so that no instance state passes between homes.
        method, seed = deepcopy(self.method), task.derive_seed(home)
        released = release(home, method, tariff=self.tariff, train=self.train, seed=seed)
        return TaskOutcome(build_row(home, released.summary()), serialize_parquet(released.meter))


@dataclass(frozen=True, repr=False)
class DonorCheckJob(Job):
    donors: Mapping[str, Trace]

    def process_home(self, home: Trace, task: Task) -> TaskOutcome:
        return TaskOutcome(
            {name: True for name, donor in self.donors.items() if is_same_home(home, donor)}
        )


def release_fleet(
    source: PathLike,
    output: PathLike,
    method: str | Population | Release = POPULATION,
    *,
    tariff: TariffLike | None = None,
    train: TraceLike | None = None,
    private: PathLike | None = None,
    key: PathLike | None = None,
    seed: int | None = None,
    reading: ReadOptions = ReadOptions(),
    **options: Any,
) -> PopulationResult | FleetResult:
    """Release the homes of ``source`` into ``output``, which can then be shared whole.

    The default method generates synthetic homes, with differential privacy. Any other applies
    ``release`` to each home. All that describes a real home goes to ``private``, by default
    ``<output>-private``. So does the secret behind the pseudonyms, unless ``key`` names its file; a
    missing one is made. ``options`` are the fields of ``FleetOptions`` and of ``Population``.
    """
    settings = {name: options.pop(name) for name in Population.model_fields if name in options}
    directory, execution = Location.parse(output), FleetOptions(**options)
    private_directory = (
        get_private_directory(directory) if private is None else Location.parse(private)
    )
    key_file = private_directory / KEY_FILE if key is None else Location.parse(key)
    if inside := next(filter(directory.contains, (private_directory, key_file)), None):
        raise InputError(f"{inside} would be shared with the release: keep it outside {directory}")
    if isinstance(method, str) and method.lower() == POPULATION:
        method = Population(**settings)
    elif settings:
        raise InputError(f"`{next(iter(settings))}` is a setting of `method={POPULATION}` only")
    if isinstance(method, Population):
        reject_per_home_settings({"train": train, "key": key})
        population = release_population(
            Location.parse(source), directory, private_directory, method, seed, reading, execution
        )
        unused = ["`tariff` has no effect on a population. For decoys, give `method=decoy`."]
        return replace(population, notes=[*population.notes, *unused * (tariff is not None)])
    train = None if train is None else as_trace(train)
    job = ReleaseJob(
        reading,
        create_release(method),
        load_fleet_tariff(tariff, reading, [directory, private_directory]),
        train,
    )
    check_training(job.method, train)
    if key_file.is_same(private_directory / TABLE) or key_file.is_same(private_directory / REPORT):
        raise InputError(f"{key_file} is where the summary goes: choose another name for the key")
    with open_fleet(
        Location.parse(source), execution.home_column, [directory, private_directory]
    ) as fleet:
        secret = read_key(key_file) if key_file.exists() else generate_key()
        files = make_pseudonyms(fleet.names, secret)
        _check_directory(directory, set(files.values()))
        journal = Journal(
            "release",
            job,
            private_directory,
            {home: directory / file for home, file in files.items()},
        )
        order = sorted(files, key=files.__getitem__)  # files record when they were made
        with open_pool(execution, len(files)) as pool:
            _screen_donors(job, Location.parse(source), fleet, pool)
            if not key_file.exists():
                key_file.write(secret + b"\n")
            try:
                results = FleetPass("Releasing", fleet, order, job, seed).collect_results(
                    pool, journal
                )
            finally:
                _reset_file_times(directory)
    rows = {home: {"file": files[home]} | row for home, row in results.rows.items()}
    notes = [
        f"Share only the directory {directory}. {private_directory} names the homes: keep it "
        "private.",
        *journal.describe_old_outputs(results.failures),
        *_describe_linkage_risks(rows.values()),
    ]
    about = f"by {next(iter(rows.values()))['method']}"
    result = FleetResult("release", about, rows, results.failures, results.resumed, MEASURES, notes)
    return write_fleet_report(result, journal)


def _check_directory(directory: Location, files: Collection[str]) -> None:
    directory.reject_file("the release")
    remove_temporary_files(directory)
    for name in directory.list_names():
        if name in files or name == ".DS_Store":
            continue
        known = RELEASED.fullmatch(name)
        what = "from another key, or of a home no longer in the fleet" if known else "no release"
        raise InputError(
            f"{directory / name} is {what}, and would be shared with this one: "
            "remove it, or choose an empty directory"
        )


def _screen_donors(job: ReleaseJob, source: Location, fleet: Fleet, pool: WorkerPool) -> None:
    """A donor's readings get published, so none may be of the fleet, under any name or format."""
    if not (donors := getattr(job.method, "named_donors", None)):
        return
    for name in donors:  # the command line names them by their files, which may fail as homes
        if source.is_local and Path(name).is_file() and source.contains(Location.parse(name)):
            raise InputError(f"{name} is a home of this fleet, {_PUBLISHED}")
    screening = FleetPass(
        "Checking the donors", fleet, fleet.names, DonorCheckJob(job.reading, donors)
    )
    matches = [(name, *done.row) for name, done, _ in screening.iterate_outcomes(pool) if done.row]
    if matches:
        home, donor, *_ = min(matches)
        raise InputError(f"{donor} holds {home}, a home of this fleet, {_PUBLISHED}")


def _reset_file_times(directory: Location) -> None:
    """Give all files one modification time, which would otherwise reveal a home added later."""
    for name in directory.list_names() if directory.is_local else ():
        os.utime((directory / name).path, (_FILE_TIME_S, _FILE_TIME_S))


def _describe_linkage_risks(rows: Collection[Row]) -> Sequence[str]:
    notes = [
        "No attack was run. A pseudonym does not stop someone who holds a home's bills or other "
        "readings from finding its file: measure that by auditing the fleet with `protected`."
    ]
    spans = Counter((row["start"], row["end"]) for row in rows)
    if len(spans) > 1 and (alone := list(spans.values()).count(1)):
        notes.append(
            f"Each file keeps its home's first and last time, and in {alone:,} of {len(rows):,} "
            "these are like no other's. Cut the homes to one period if the recipient may know them."
        )
    return notes
