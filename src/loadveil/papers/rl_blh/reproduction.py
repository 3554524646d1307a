"""All of the paper's experiments on one home."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from loadveil.formats.arguments import TraceLike, as_trace
from loadveil.papers.claims import Claim, format_verdict_counts
from loadveil.papers.rl_blh.claims import Evidence, judge_claims
from loadveil.papers.rl_blh.learning import SLOW_RUN_DAYS, compute_learning_curves
from loadveil.papers.rl_blh.optimum import compute_optimal_saving
from loadveil.papers.rl_blh.routine_changes import simulate_routine_changes
from loadveil.papers.rl_blh.setting import (
    DAILY_BILL,
    PAPER,
    PULSE_S,
    DayMatrix,
    Effort,
    simulate_paper_home,
)
from loadveil.papers.rl_blh.sweeps import (
    MIN_DAYS,
    TypicalDay,
    run_sweeps,
    select_typical_day,
)
from loadveil.papers.seed_statistics import SeedStatistic

_OPTIMUM_DAYS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class RlBlhReproduction(Evidence):
    """``sweeps`` is None where the file is too short, and ``notes`` then say what it needs."""

    simulated: bool
    days: DayMatrix
    effort: Effort
    typical_day: TypicalDay

    def __repr__(self) -> str:
        home = "simulated days" if self.simulated else "days"
        counts = format_verdict_counts(self.claims)
        return f"RlBlhReproduction({len(self.days)} {home}, {self.effort.seeds} seeds: {counts})"

    @cached_property
    def claims(self) -> list[Claim]:
        return judge_claims(self)

    @property
    def notes(self) -> list[str]:
        """Where this run is not the paper's."""
        days, notes = self.days, []
        if not self.effort.skip_validation:
            notes.append(
                "The learner is the paper's, with Loadveil's policy validation: the battery "
                "follows new weights only once they save more. `skip_validation` runs it as "
                "published."
            )
        if self.sweeps is None:
            notes.append(
                f"Figures 5, 8 and 9 need {MIN_DAYS} days with readings for 18 hours or more, "
                f"and the file has {len(days)}. The other figures rest on those alone."
            )
        if self.effort.learning_days < SLOW_RUN_DAYS:
            notes.append(
                f"A run of {self.effort.learning_days:,} learning days cannot give every figure, "
                f"so some are withheld: `learning_days={SLOW_RUN_DAYS}` gives them all."
            )
        if days.step_s > 60:
            notes.append(
                f"The readings are {days.step_s / 60:g} minutes apart and the paper's are 1. The "
                "load is held level within each, so the paper's pulses still fit. CC and MI are "
                "taken at the file's step, so they are not the paper's measures."
            )
        if not 0.5 < days.daily_bill / DAILY_BILL < 2:
            notes.append(
                f"The bill is ${days.daily_bill:.2f} a day and the paper's is ${DAILY_BILL}, "
                "so the same money saved is a very different share of it."
            )
        if above := np.count_nonzero(days.watts > 1000 * PAPER.peak_kw):
            notes.append(
                f"The load exceeds the paper's peak of {PAPER.peak_kw} kW for "
                f"{above * days.step_s / 60 / len(days):.2g} minutes a day. The guard bands then "
                "do not keep the battery from running out."
            )
        if np.any(days.watts < 0):
            notes.append(
                "The home exports, which the paper does not consider. The load is the net flow, "
                "and export earns nothing."
            )
        return notes

    def summary(self) -> dict[str, Any]:
        return {
            "simulated": self.simulated,
            "days": len(self.days),
            "step_seconds": self.days.step_s,
            "daily_bill": self.days.daily_bill,
            "seeds": self.effort.seeds,
            "skip_validation": self.effort.skip_validation,
            "claims": [claim.summary() for claim in self.claims],
            "sweeps": self.sweeps and self.sweeps.summary(),
            "learning": {name: curve.summary() for name, curve in self.learning.items()},
            "optimal_dollars": self.optimal_dollars.mean,
            "upsets": self.routine_changes.summary(),
            "notes": self.notes,
        }


def reproduce_rl_blh(
    trace: TraceLike | None = None, effort: Effort = Effort(), *, seed: int | None = None
) -> RlBlhReproduction:
    """Repeat figures 4 to 9 and section VIII of Koo et al. (2017), with their tariff and battery.

    Without ``trace``, the simulated home stands in at the paper's scale.
    """
    rng = np.random.default_rng(seed)
    home_seed, *seeds = rng.integers(2**63, size=effort.seeds + 1).tolist()
    home = simulate_paper_home(effort.days, home_seed) if trace is None else as_trace(trace)
    days = DayMatrix.from_trace(home, effort.days)
    learner = effort.learner
    drawn_days = days.sample_readings(_OPTIMUM_DAYS, rng, PULSE_S)
    return RlBlhReproduction(
        run_sweeps(days, learner, seeds, rng) if len(days) >= MIN_DAYS else None,
        compute_learning_curves(days, learner, effort.learning_days, seeds),
        SeedStatistic.from_values([compute_optimal_saving(drawn_days)]),
        simulate_routine_changes(days, learner, seeds),
        trace is None,
        days,
        effort,
        select_typical_day(days, learner, seeds[0]),
    )
