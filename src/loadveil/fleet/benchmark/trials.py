"""Run and score every trial of one home: each tariff, battery, controller and seed."""

import hashlib
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from inspect import isfunction
from itertools import product

import numpy as np

from loadveil.attacks.adaptive import AdaptiveAttacker
from loadveil.battery.controller import Controller
from loadveil.battery.foresight import foresight
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.battery.run import Run
from loadveil.battery.simulator import check_trace, simulate_battery
from loadveil.errors import InputError
from loadveil.evaluation.comparison import build_battery_attacker
from loadveil.evaluation.leaks import Leaks
from loadveil.evaluation.protocol import Attack, list_findings, run_attack
from loadveil.fleet.auditing import build_finding_columns
from loadveil.fleet.benchmark.causality import find_causality_violation
from loadveil.fleet.benchmark.specifications import is_built_in
from loadveil.fleet.execution.tasks import Job, Row, Task, TaskOutcome, describe_error
from loadveil.grid import DAY_S, YEAR_DAYS
from loadveil.tariff import Tariff
from loadveil.trace import Trace

KEY_COLUMNS = ("home", "tariff", "battery", "method", "seed")
STATUS_COLUMNS = ("causality_violation", "error")
_MIN_LIMIT = 1e-6  # money; a share of a smaller saving is rounding error


@dataclass(frozen=True, repr=False)
class BenchmarkJob(Job):
    """The keys of ``tariffs``, ``batteries`` and ``methods`` are their labels in the tables."""

    tariffs: Mapping[str, Tariff]
    batteries: Mapping[str, Battery]
    methods: Mapping[str, Controller]
    attacks: tuple[Attack, ...]
    seeds: tuple[int, ...]
    warm_up_days: int
    adaptive_attack: bool
    options: HomeOptions

    def list_plugins(self) -> list[object]:
        """A controller may hold a function of the user's, as ``PolicyController`` does."""
        controllers = list(self.methods.values())
        members = [item for each in controllers for item in getattr(each, "__dict__", {}).values()]
        return [*controllers, *filter(isfunction, members), *self.attacks]

    def process_home(self, home: Trace, task: Task) -> TaskOutcome:
        for tariff in self.tariffs.values():
            check_trace(home, tariff)
        scorer = _HomeScorer(self, home)
        seeds = {seed: replace(task, seed=seed).derive_seed(home) or 0 for seed in self.seeds}
        trials = [
            {"tariff": tariff, "battery": battery} | trial
            for tariff, battery in product(self.tariffs, self.batteries)
            for trial in scorer.run_scenario(self.tariffs[tariff], self.batteries[battery], seeds)
        ]
        if all(trial.get("error") for trial in trials):
            raise InputError(f"{trials[0]['method']}: {trials[0]['error']}")
        files = {
            name: hashlib.sha256(content).hexdigest()
            for name, content in task.inputs[0].files.items()
        }
        return TaskOutcome({"trials": trials, "readings": hash_readings(home), "files": files})


class _HomeScorer:
    """Scores runs on the days after the warm-up. The attacks' controls are fitted only once."""

    def __init__(self, job: BenchmarkJob, home: Trace) -> None:
        self._job, self._home = job, home
        self._first_row = find_first_scored_row(home, job.warm_up_days)
        self._pass_through = home.find_pass_through(job.options.pass_through)
        self._leaks = Leaks(home[self._first_row :], pass_through=self._pass_through)

    def run_scenario(
        self, tariff: Tariff, battery: Battery, seeds: Mapping[int, int]
    ) -> Iterator[Row]:
        """Yield a row for each controller and each key of ``seeds``, whose values seed the runs."""
        job, home = self._job, self._home
        limit = drop_warm_up(foresight(home, battery, tariff, self._pass_through), self._first_row)
        for label, controller in job.methods.items():
            setup = home, battery, tariff
            try:
                violation = None
                if not is_built_in(controller):  # the contract test covers the built-in ones
                    first_seed = next(iter(seeds.values()))
                    violation = find_causality_violation(
                        *setup, controller, first_seed, job.options
                    )
            except Exception as error:
                yield from ({"method": label, "seed": s} | _build_error(error) for s in seeds)
                continue
            attacker = None
            if job.adaptive_attack:
                attacker = build_battery_attacker(battery, tariff, controller, job.options)
            scores: dict[str, Row] = {}  # by meter, since most controllers ignore the seed
            for seed, stream in seeds.items():
                row = {"method": label, "seed": seed, "causality_violation": violation}
                try:
                    run = simulate_battery(*setup, deepcopy(controller), stream, job.options)
                except Exception as error:
                    yield row | _build_error(error)
                    continue
                if (key := hash_readings(run.meter)) not in scores:
                    scores[key] = self._score_run(run, limit, attacker)
                yield row | scores[key]

    def _score_run(self, whole: Run, limit: Run, attacker: AdaptiveAttacker | None) -> Row:
        run = drop_warm_up(whole, self._first_row)
        saved, max_saved = run.saved_after_wear or 0.0, limit.saved_after_wear or 0.0
        row: Row = {
            "scored_days": run.days,
            "share_of_limit": saved / max_saved if max_saved > _MIN_LIMIT else None,
            "saving": run.saving,
            "saving_after_wear": run.saving_after_wear,
            "yearly_saved_after_wear": saved * YEAR_DAYS / run.days,
            "yearly_limit": max_saved * YEAR_DAYS / run.days,
            "cycles_per_day": run.cycles / run.days,
            "exposed_minutes_per_day": whole.exposed_minutes / whole.days,
        }
        row |= build_finding_columns("timing_leak", [self._leaks.timing(run.meter, attacker)])
        row |= build_finding_columns("daily_leak", [self._leaks.daily(run.meter)])
        for attack in self._job.attacks:
            used_keys = {*row, *KEY_COLUMNS, *STATUS_COLUMNS}
            for name, result in run_attack(
                deepcopy(attack), run.home, run.meter, used_keys
            ).items():
                row |= build_finding_columns(name, list_findings(result))
        return row


def _build_error(error: Exception) -> Row:
    return {"error": " ".join(describe_error(error).split())}


def find_first_scored_row(home: Trace, warm_up_days: int) -> int:
    """Return the index of the first reading after ``warm_up_days`` of measured time."""
    measured = np.flatnonzero(home.present)
    skipped_count = warm_up_days * DAY_S // home.step_s
    if len(measured) - skipped_count < DAY_S / home.step_s:
        raise InputError(
            f"{home.measured_days:.3g} days of readings leave less than a day after a warm-up of "
            f"{warm_up_days}: give a longer period, or lower `warm_up_days`"
        )
    return int(measured[skipped_count])


def drop_warm_up(run: Run, first_row: int) -> Run:
    """Return ``run`` from ``first_row`` on, with the wear of the discharges in that part."""
    rows = slice(first_row, None)
    discharge_w = np.fmax(run.battery_w, 0.0)
    weights = discharge_w if discharge_w.any() else run.home.present
    return replace(
        run,
        home=run.home[rows],
        meter=run.meter[rows],
        stored_kwh=run.stored_kwh[rows],
        discharged_kwh=run.discharged_kwh * float(weights[rows].sum() / weights.sum()),
        dump_w=np.broadcast_to(run.dump_w, len(run.home))[rows],
    )


def hash_readings(trace: Trace) -> str:
    """Return a SHA-256 of the grid and the columns, which does not depend on the file format."""
    grid = trace.grid
    digest = hashlib.sha256(f"{grid.start_s}/{grid.step_s}/{grid.zone}".encode())
    for name, values in trace.columns.items():
        digest.update(f"/{name}/".encode(errors="replace"))
        digest.update(np.where(np.isnan(values), np.nan, values).astype("<f8").tobytes())
    return digest.hexdigest()
