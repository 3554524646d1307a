"""A simulated battery in every home."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from loadveil.battery.controller import Controller
from loadveil.battery.methods import DEFAULT_CONTROLLER, create_controller, get_controller_name
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.battery.simulator import simulate_battery
from loadveil.fleet.execution.cluster import open_pool
from loadveil.fleet.execution.journal import Journal
from loadveil.fleet.execution.runner import FleetPass, load_fleet_tariff, write_fleet_report
from loadveil.fleet.execution.tasks import Job, Task, TaskOutcome, build_row
from loadveil.fleet.options import FleetOptions
from loadveil.fleet.results import FleetMetric, FleetResult
from loadveil.fleet.storage.discovery import list_entries, open_fleet
from loadveil.fleet.storage.locations import Location
from loadveil.fleet.storage.pseudonyms import make_file_names
from loadveil.formats.arguments import TariffLike
from loadveil.formats.options import ReadOptions
from loadveil.formats.writing import serialize_parquet
from loadveil.outputs import PathLike
from loadveil.tariff import Tariff
from loadveil.trace import Trace

_MIN_BATCHES = 128  # so that the last batches leave no worker idle for long
_MAX_BATCH_SIZE = 8
MEASURES = (
    FleetMetric(
        "saving", "Saving", ".1%", "lowest", "The share of the bill that the battery saves."
    ),
    FleetMetric(
        "saving_after_wear",
        "Saving after wear",
        ".1%",
        "lowest",
        "The same, less the cost of wear.",
    ),
    FleetMetric(
        "exposed_minutes_per_day",
        "Exposed minutes a day",
        ".1f",
        "highest",
        "Time in which the battery could not hold the meter's level, so that the load showed.",
    ),
    FleetMetric("cycles_per_day", "Cycles a day", ".2f", None, "Equivalent full cycles."),
)


@dataclass(frozen=True, repr=False)
class HideJob(Job):
    controller: Controller
    battery: Battery
    tariff: Tariff | None
    details: bool
    options: HomeOptions

    def process_home(self, home: Trace, task: Task) -> TaskOutcome:
        # Copy the controller, so that no instance state passes between homes.
        controller = deepcopy(self.controller)
        seed = task.derive_seed(home)
        run = simulate_battery(home, self.battery, self.tariff, controller, seed, self.options)
        daily = {
            "exposed_minutes_per_day": run.exposed_minutes / run.days,
            "cycles_per_day": run.cycles / run.days,
        }
        content = serialize_parquet(run.meter, run.get_detail_columns() if self.details else None)
        return TaskOutcome(build_row(home, run.summary() | daily), content)


def hide_fleet(
    source: PathLike,
    output: PathLike,
    battery: Battery = Battery(),
    tariff: TariffLike | None = None,
    *,
    method: str | Controller = DEFAULT_CONTROLLER,
    details: bool = False,
    seed: int | None = None,
    home: HomeOptions = HomeOptions(),
    reading: ReadOptions = ReadOptions(),
    **options: Any,
) -> FleetResult:
    """``hide`` each home of ``source`` into ``output/<home>.parquet``, beside a table and report.

    ``source`` is a directory with one entry for each home, or Parquet with a home column.
    Both paths may be fsspec URLs. Homes that an earlier call finished are not done again.
    ``options`` are the fields of ``FleetOptions``.
    """
    directory, execution = Location.parse(output), FleetOptions(**options)
    prices = load_fleet_tariff(tariff, reading, [directory])
    job = HideJob(reading, create_controller(method), battery, prices, details, home)
    with open_fleet(Location.parse(source), execution.home_column, [directory]) as fleet:
        files = make_file_names(fleet.names)
        journal = Journal(
            "hide", job, directory, {home: directory / file for home, file in files.items()}
        )
        batch_size = min(max(len(files) // _MIN_BATCHES, 1), _MAX_BATCH_SIZE)
        with open_pool(execution, len(files)) as pool:
            results = FleetPass(
                "Hiding", fleet, fleet.names, job, seed, batch_size=batch_size
            ).collect_results(pool, journal)
    journal.restore_outputs(results.failures)
    notes = ["No attack was run. To measure what still leaks, audit the fleet with `protected`."]
    notes += [] if prices else ["No saving is claimed without `tariff`."]
    notes += ["The files hold the true load, so do not share them."] * details
    notes += journal.describe_old_outputs(results.failures)
    if others := sorted(
        {location.name for location in list_entries(directory)} - set(files.values())
    ):
        notes.append(
            f"{directory} also holds files that are not from this run, such as {others[0]}."
        )
    about = f"with {get_controller_name(job.controller)} on a {battery.capacity_kwh:g} kWh battery"
    about += f", priced on {prices.name}" if prices else ""
    result = FleetResult(
        "hide", about, results.rows, results.failures, results.resumed, MEASURES, notes
    )
    return write_fleet_report(result, journal)
