"""An audit of every home, and the linkage attack across them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from loadveil.attacks.features.fingerprints import Fingerprint, compute_fingerprint
from loadveil.errors import InputError
from loadveil.evaluation.auditing import Audit, audit
from loadveil.evaluation.findings import Finding
from loadveil.evaluation.linking import link
from loadveil.evaluation.protocol import Attack
from loadveil.evaluation.registry import ATTACKS, create_attacks
from loadveil.fleet.execution.cluster import open_pool
from loadveil.fleet.execution.journal import Journal
from loadveil.fleet.execution.runner import FleetPass, load_fleet_tariff, write_fleet_report
from loadveil.fleet.execution.tasks import Job, Row, Task, TaskOutcome, build_row
from loadveil.fleet.options import FleetOptions
from loadveil.fleet.results import FleetMetric, FleetResult
from loadveil.fleet.storage.discovery import list_entries, name_homes, open_fleet
from loadveil.fleet.storage.home_files import HomeFiles
from loadveil.fleet.storage.locations import Location
from loadveil.fleet.storage.pseudonyms import (
    KEY_FILE,
    RELEASED,
    get_private_directory,
    hash_name,
    make_file_names,
    make_pseudonyms,
    read_key,
)
from loadveil.formats.arguments import TariffLike
from loadveil.formats.options import ReadOptions
from loadveil.outputs import PathLike
from loadveil.store import Arrays
from loadveil.tariff import Tariff
from loadveil.trace import Trace

MAX_LINKED_HOMES = 1000
"""The linkage attack compares every home with every other, so a larger fleet is sampled."""

_RECOVERED = "The share of the {} pattern that the attacks recovered, beyond the home's routine."
_LEAKS = (
    ("timing_leak", "Timing leak", ".0%", _RECOVERED.format("hour-by-hour")),
    ("daily_leak", "Daily leak", ".0%", _RECOVERED.format("day-to-day")),
    ("weeks_linked", "Weeks traced", ".0%", "The share of a home's weeks traced back to it."),
    (
        "away_days_spotted",
        "Away days spotted",
        ".0%",
        "Of the days that look empty, beyond chance.",
    ),
    ("steps_shown", "Large switchings shown", ".0%", "Those still in place, beyond chance."),
    ("occupancy", "Occupancy (MCC)", ".2f", "How well the attack told in from out."),
    ("appliances", "Appliances (F1)", ".2f", "How well the best-found appliance was found."),
    ("away_days", "Likely days away", ".0f", "Days on which the bare meter looks empty."),
    ("events_per_week", "Large events a week", ".1f", "Uses of a large appliance that show."),
)
MEASURES = (
    *(
        FleetMetric(column, label, spec, "highest", meaning)
        for column, label, spec, meaning in _LEAKS
    ),
    FleetMetric("saving", "Saving", ".1%", "lowest", "The share by which the bill fell."),
)
_BEYOND_CHANCE = ("away_days_spotted", "steps_shown")
_SIDES = ("raw", "protected")


@dataclass(frozen=True, repr=False)
class AuditJob(Job):
    tariff: Tariff | None
    attacks: tuple[Attack, ...]

    def list_plugins(self) -> list[object]:
        return [*super().list_plugins(), *self.attacks]

    def process_home(self, home: Trace, task: Task) -> TaskOutcome:
        options = self.reading.keep_shared_options()
        copies = [
            home_files.read_trace(options, task.temporary_directory)
            for home_files in task.inputs[1:]
        ]
        result = audit(
            home, copies[0] if copies else None, self.tariff, attacks=deepcopy(self.attacks)
        )
        arrays = {
            f"{side}.{name}": values
            for side, trace in zip(_SIDES, (home, *copies), strict=False)
            for name, values in compute_fingerprint(trace)._asdict().items()
        }
        return TaskOutcome(build_row(home, _build_audit_row(result)), arrays=arrays)


def _build_audit_row(result: Audit) -> Row:
    observation, defence = result.observation, result.defence
    days = result.raw.measured_days
    row: Row = {"days": days, "bill": result.bill}
    if defence is None:
        row["away_days"] = None if observation.needs else int(observation.away.sum())
        row["events_per_week"] = 7 * observation.event_count / days
    else:
        row["saving"] = defence.saving and defence.saving.share
    for column in result.results:
        row |= build_finding_columns(column, result.list_findings(column))
    return row


def build_finding_columns(column: str, findings: Sequence[Finding]) -> Row:
    """Return the worst finding's score and verdict. An inconclusive attack has no score."""
    if not findings:
        return {}
    worst = max(findings, key=lambda item: (item.conclusive, item.headline.value))
    score = worst.share_left if column in _BEYOND_CHANCE else worst.headline.value
    is_scored = worst.conclusive and worst.verdict != "inconclusive"
    return {column: float(score) if is_scored else None, f"{column}_verdict": worst.verdict}


def audit_fleet(
    source: PathLike,
    output: PathLike,
    protected: PathLike | None = None,
    tariff: TariffLike | None = None,
    *,
    key: PathLike | None = None,
    reading: ReadOptions = ReadOptions(),
    attacks: Sequence[str | Attack] = (),
    **options: Any,
) -> FleetResult:
    """``audit`` each home of ``source``, try to link weeks to homes, and report into ``output``.

    ``protected`` is a directory of the same homes after a defence, as ``hide_fleet`` or
    ``release_fleet`` wrote it. ``key`` is a release's key file, if not where it is by default.
    ``options`` are the fields of ``FleetOptions``.
    """
    directory = Location.parse(output)
    copies = None if protected is None else Location.parse(protected)
    if copies is not None and copies.contains(directory):
        raise InputError(f"the audit names the homes: write it outside {copies}")
    execution, custom = FleetOptions(**options), create_attacks(attacks)[len(ATTACKS) :]
    job = AuditJob(reading, load_fleet_tariff(tariff, reading, [directory]), custom)
    with open_fleet(Location.parse(source), execution.home_column, [directory]) as fleet:
        load_copy = None if copies is None else _locate_copies(copies, fleet.names, key)
        journal = Journal("audit", job, directory, {})
        sample = set(sorted(fleet.names, key=hash_name)[:MAX_LINKED_HOMES])
        with open_pool(execution, len(fleet.names)) as pool:
            fleet_pass = FleetPass("Auditing", fleet, fleet.names, job, load_second=load_copy)
            results = fleet_pass.collect_results(pool, journal, with_arrays=sample)
    protected_fingerprints = (
        None if copies is None else _restore_fingerprints(results.arrays, "protected")
    )
    linkage = link(_restore_fingerprints(results.arrays, "raw"), protected_fingerprints)
    rows = {
        home: row | {"weeks_linked": linkage.by_home.get(home)}
        for home, row in results.rows.items()
    }
    notes = [
        f"The linkage attack ran on a sample of {MAX_LINKED_HOMES:,} homes. "
        "Among more, it would match fewer correctly."
    ] * (len(sample) < len(fleet.names))
    about = "as their meters show them" if copies is None else f"against their copies in {copies}"
    done = rows, results.failures, results.resumed
    measures = [*MEASURES, *_list_custom_measures(rows.values())]
    return write_fleet_report(FleetResult("audit", about, *done, measures, notes, linkage), journal)


def _list_custom_measures(rows: Iterable[Row]) -> list[FleetMetric]:
    """Describe the attacks' columns that ``MEASURES`` does not."""
    columns = {key for row in rows for key in row if f"{key}_verdict" in row}
    return [
        FleetMetric(
            column, column.replace("_", " ").capitalize(), ".2f", "highest", "The attack's score."
        )
        for column in sorted(columns - {measure.column for measure in MEASURES})
    ]


def _locate_copies(
    directory: Location, homes: Sequence[str], key: PathLike | None
) -> Callable[[str], HomeFiles]:
    """Return a function that loads a home's protected copy, found by pseudonym or by name."""
    if not (locations := list_entries(directory)):
        raise InputError(
            f"{directory} holds no protected homes: give what fleet hide or release wrote"
        )
    by_file, by_name = {location.name: location for location in locations}, name_homes(locations)
    files = make_file_names(homes)
    if any(map(RELEASED.fullmatch, by_file.keys() - files.values())):
        files = make_pseudonyms(homes, read_key(_find_key_file(directory, key)))
    results = {home: by_file.get(files[home]) or by_name.get(home) for home in homes}
    if not any(results.values()):
        raise InputError(
            f"{directory} holds none of these homes: check the directory, and any `key`"
        )

    def fetch(home: str) -> HomeFiles:
        if (location := results[home]) is None:
            raise InputError(f"{directory} has no copy of {home}: protect it first")
        return HomeFiles.load(location)

    return fetch


def _find_key_file(directory: Location, key: PathLike | None) -> Location:
    if key is not None:
        return Location.parse(key)
    if directory.is_local and (usual := get_private_directory(directory) / KEY_FILE).exists():
        return usual
    raise InputError(f"{directory} is a release under pseudonyms: give its key file with `key`")


def _restore_fingerprints(arrays: Mapping[str, Arrays], side: str) -> dict[str, Fingerprint]:
    return {
        home: Fingerprint(*(own[f"{side}.{name}"] for name in Fingerprint._fields))
        for home, own in arrays.items()
    }
