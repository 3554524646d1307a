"""Run a job on every home, and write the summary table and the report."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import batched

from loadveil.errors import InputError
from loadveil.fleet.execution.cluster import WorkerPool, serialize_job
from loadveil.fleet.execution.journal import REPORT, TABLE, Journal
from loadveil.fleet.execution.tasks import Job, Row, Task, TaskOutcome
from loadveil.fleet.page import build_fleet_page
from loadveil.fleet.results import FleetResult
from loadveil.fleet.storage.discovery import Fleet
from loadveil.fleet.storage.home_files import HomeFiles
from loadveil.fleet.storage.locations import Location, escape_surrogates
from loadveil.formats.arguments import TariffLike
from loadveil.formats.options import ReadOptions
from loadveil.formats.tariffs.loading import list_tariff_inputs, load_tariff
from loadveil.progress import report_progress
from loadveil.report.page import render_page
from loadveil.store import Arrays
from loadveil.tariff import Tariff

_MAX_REASONS = 3
_MAX_BATCH_BYTES = 2**24

type NamedOutcome = tuple[str, TaskOutcome, bool]


@dataclass
class PassResults:
    """The rows of the finished homes and the errors of the failed ones, sorted by name."""

    rows: dict[str, Row] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    arrays: dict[str, Arrays] = field(default_factory=dict)
    resumed: int = 0


@dataclass(frozen=True)
class FleetPass:
    """One pass over the homes in ``order``. ``load_second`` loads a home's second input.

    A Dask task takes up to ``batch_size`` homes, for a job so short that a task's overhead matters.
    """

    label: str
    fleet: Fleet
    order: Sequence[str]
    job: Job
    seed: int | None = None
    load_second: Callable[[str], HomeFiles] | None = None
    batch_size: int = 1

    def iterate_outcomes(
        self, pool: WorkerPool, journal: Journal | None = None
    ) -> Iterator[NamedOutcome]:
        """Each home's name and outcome as it finishes, and whether an earlier run had done it."""
        return self._iterate_batches(pool, pool.compute_isolated, self.batch_size, journal)

    def iterate_batched_outcomes(
        self, pool: WorkerPool, batch_size: int
    ) -> Iterator[tuple[str, TaskOutcome]]:
        """Each home's name and outcome, unrecorded. A home that kills its workers ends the run."""
        with closing(self._iterate_batches(pool, pool.compute_batch, batch_size, None)) as finished:
            yield from ((name, outcome) for name, outcome, _ in finished)

    def _iterate_batches(
        self,
        pool: WorkerPool,
        compute: Callable[[bytes, Sequence[Task]], list[TaskOutcome]],
        batch_size: int,
        journal: Journal | None,
    ) -> Generator[NamedOutcome]:
        packed_job, count = serialize_job(self.job), 0

        def run_tasks(tasks: Sequence[Task]) -> Iterator[NamedOutcome]:
            for task, outcome in zip(tasks, compute(packed_job, tasks), strict=True):
                if journal and not outcome.error:
                    outcome = journal.save_outcome(task.name, journal.hash_inputs(task), outcome)
                yield task.name, outcome, False

        def process_batch(
            homes: Sequence[tuple[str, Callable[[], HomeFiles]]],
        ) -> list[NamedOutcome]:
            outcomes, tasks, size = [], [], 0
            for index, (name, fetch) in enumerate(homes, 1):
                if isinstance(task := self._load_task(name, fetch), TaskOutcome):
                    outcomes.append((name, task, False))
                elif journal and (earlier := journal.load_outcome(name, journal.hash_inputs(task))):
                    outcomes.append((name, earlier, True))
                else:
                    tasks.append(task)
                    size += sum(len(file) for item in task.inputs for file in item.files.values())
                if tasks and (size > _MAX_BATCH_BYTES or index == len(homes)):
                    outcomes += run_tasks(tasks)
                    tasks, size = [], 0
            return outcomes

        report_progress(self.label, 0, len(self.order))
        with closing(self.fleet.iterate_loaders(self.order)) as fetchers:
            batches = batched(zip(self.order, fetchers, strict=True), batch_size, strict=False)
            with closing(pool.map_unordered(process_batch, batches)) as finished:
                for outcomes in finished:
                    report_progress(self.label, count := count + len(outcomes), len(self.order))
                    yield from outcomes

    def _load_task(self, name: str, fetch: Callable[[], HomeFiles]) -> Task | TaskOutcome:
        """Return the home's task, or the failed outcome if its files cannot be loaded."""
        try:
            second = [] if self.load_second is None else [self.load_second(name)]
            return Task(name, (fetch(), *second), self.seed)
        except (InputError, OSError) as error:
            return TaskOutcome(error=str(error))

    def collect_results(
        self, pool: WorkerPool, journal: Journal, with_arrays: Collection[str] = ()
    ) -> PassResults:
        """Process the unfinished homes. If all of them fail, earlier results are left unchanged."""
        results = PassResults()
        for name, outcome, resumed in self.iterate_outcomes(pool, journal):
            results.resumed += resumed
            if outcome.error:
                results.failures[name] = escape_surrogates(outcome.error)
                continue
            results.rows[name] = outcome.row
            if name in with_arrays:
                results.arrays[name] = outcome.arrays
        results.rows = dict(sorted(results.rows.items()))
        results.failures = dict(sorted(results.failures.items()))
        if not results.rows:
            raise InputError(f"every home failed: {describe_failures(results.failures)}")

        return results


def describe_failures(failures: Mapping[str, str]) -> str:
    """Return the first few homes' reasons, and the number of the others."""
    reasons = list(failures.values())
    others = len(reasons) - _MAX_REASONS
    more = [f"and {others:,} more"] if others > 0 else []
    return "; ".join([*reasons[:_MAX_REASONS], *more])


def write_fleet_report(result: FleetResult, journal: Journal) -> FleetResult:
    """Write the summary table and the report, and return ``result`` with their paths."""
    directory = journal.directory
    report = render_page(build_fleet_page(result)).encode(errors="replace")
    journal.write_summaries({TABLE: result.to_csv().encode(), REPORT: report})
    return replace(result, table_path=str(directory / TABLE), report_path=str(directory / REPORT))


def load_fleet_tariff(
    spec: TariffLike | None, reading: ReadOptions, output_directories: Collection[Location]
) -> Tariff | None:
    """The tariff, read once for all homes. Its file may be a URL, but not among the outputs."""
    if spec is None or isinstance(spec, Tariff):
        return spec
    if not (location := Location.parse(str(spec))).exists() or location.is_directory():
        return load_tariff(spec if location.is_local else location.display_name, reading.tz)
    named = list_tariff_inputs(location.path)[1:] if location.is_local else []
    for source in (location, *map(Location.parse, named)):
        if directory := next((item for item in output_directories if item.contains(source)), None):
            raise InputError(f"{directory} holds the input {source}: choose another directory")
    with location.open_for_reading() as path:
        return load_tariff(path if "://" in str(spec) else spec, reading.tz)
