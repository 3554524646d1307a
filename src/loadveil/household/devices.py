"""The simulated appliances: what each one draws over a cycle, and when people switch it on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loadveil.grid import HOUR_S, Floats
from loadveil.household.load_segments import (
    LoadSegments,
    join_segments,
    make_segments,
    split_segments,
)
from loadveil.household.routine import OccupantSchedule


class Phase(NamedTuple):
    """Part of a cycle. With a ``period_s`` it pulses: on for ``duty`` of each period.

    ``spread`` is how much its length varies between runs, and ``flutter`` its power between pulses.
    """

    minutes: float
    watts: float
    spread: float = 0.1
    period_s: float = 0.0
    duty: float = 1.0
    flutter: float = 0.01


class UsagePattern(NamedTuple):
    """Start attempts per day for three people, around ``hour``. One fails if no one is awake.

    With ``after`` set, the hour counts from waking or from each coming home.
    """

    per_day: float
    hour: float
    spread_hours: float
    weekend: float = 1.0
    after: str | None = None


@dataclass(frozen=True)
class ApplianceSpec:
    """An appliance that people start. It runs one of its ``programmes``, each equally likely.

    An ``attended`` one is switched off when they leave or go to bed.
    """

    programmes: Sequence[Sequence[Phase]]
    patterns: Sequence[UsagePattern]
    attended: bool = True

    def simulate_use(
        self, schedule: OccupantSchedule, activity: Floats, rng: np.random.Generator
    ) -> LoadSegments:
        starts_s = np.sort(
            np.concatenate([_sample_start_times(h, schedule, activity, rng) for h in self.patterns])
        )
        starts_s = starts_s[schedule.get_awake_until_s(starts_s) > starts_s + 120]
        return self.simulate_cycles(
            starts_s, schedule.get_awake_until_s(starts_s) if self.attended else None, rng
        )

    def simulate_cycles(
        self, starts_s: Floats, until_s: Floats | None, rng: np.random.Generator
    ) -> LoadSegments:
        """The cycles started at those sorted times, except while an earlier one may be running."""
        chosen = rng.integers(len(self.programmes), size=len(starts_s))
        edges_s, ends_s = [], np.empty_like(starts_s)
        for number, phases in enumerate(self.programmes):
            is_selected = chosen == number
            minutes, spread = np.array([(phase.minutes, phase.spread) for phase in phases]).T
            scale = np.exp(spread * rng.normal(size=(is_selected.sum(), len(phases))).clip(-2, 2))
            edges = np.column_stack([starts_s[is_selected], 60 * minutes * scale]).cumsum(axis=1)
            edges_s.append(
                edges if until_s is None else np.minimum(edges, until_s[is_selected, None])
            )
            ends_s[is_selected] = edges_s[-1][:, -1]
        free = starts_s > np.maximum.accumulate(np.append(-np.inf, ends_s))[:-1]
        return join_segments(
            _sample_phase(phase, edges[free[chosen == number], index : index + 2], rng)
            for number, (phases, edges) in enumerate(zip(self.programmes, edges_s, strict=True))
            for index, phase in enumerate(phases)
        )


def _sample_start_times(
    pattern: UsagePattern, schedule: OccupantSchedule, activity: Floats, rng: np.random.Generator
) -> Floats:
    rate = pattern.per_day * activity * np.where(schedule.weekend, pattern.weekend, 1.0)
    origin_s = schedule.wake_s if pattern.after == "waking" else schedule.origin_s
    if pattern.after == "return":
        origin_s = schedule.out.end_s
        rate = np.interp(origin_s, schedule.climate.noon_s, rate)
    # People are steadier than a Poisson process: a daily habit happens about once a day.
    origin_s = np.repeat(origin_s, (rate + rng.random(len(rate))).astype(np.int64))
    return origin_s + HOUR_S * rng.normal(pattern.hour, pattern.spread_hours, len(origin_s))


def _sample_phase(phase: Phase, edges_s: Floats, rng: np.random.Generator) -> LoadSegments:
    segments = make_segments(edges_s[:, 0], edges_s[:, 1], phase.watts)
    if phase.period_s:
        segments = split_segments(segments, phase.period_s, rng)
    start_s, end_s, watts = segments
    if phase.duty < 1:
        duty = np.minimum(phase.duty * rng.uniform(0.75, 1.25, len(watts)), 1)
        end_s = start_s + duty * (end_s - start_s)
    return LoadSegments(start_s, end_s, watts * np.exp(rng.normal(0, phase.flutter, len(watts))))


def _make_tumble_phase(minutes: float) -> Phase:
    return Phase(minutes, 170, period_s=24, duty=0.65, flutter=0.15)


def _make_thermostat_phase(minutes: float, watts: float, period_s: float, duty: float) -> Phase:
    return Phase(minutes, watts, 0.4, period_s, duty)


_FILL = Phase(3, 12)
_SPIN = (Phase(2, 45), Phase(4, 310, 0.1, 30, flutter=0.1), Phase(5, 520, 0.1, 30, flutter=0.06))
_CIRCULATE = Phase(22, 85, period_s=90, flutter=0.06)

METERED = {
    "kettle": ApplianceSpec(
        [[Phase(2.3, 2650, 0.3)]],
        [
            UsagePattern(0.95, 0.2, 0.1, after="waking"),
            UsagePattern(0.6, 0.2, 0.1, after="return"),
            UsagePattern(3.2, 13, 3.2),
            UsagePattern(1.2, 20.3, 1.4),
        ],
    ),
    "microwave": ApplianceSpec(
        [[Phase(2.2, 1250, 0.5)], [Phase(6, 1250, 0.4, 30, 0.55)]],
        [
            UsagePattern(0.4, 0.7, 0.3, after="waking"),
            UsagePattern(0.7, 12.7, 0.6),
            UsagePattern(0.9, 18.6, 1.1),
        ],
    ),
    "oven": ApplianceSpec(
        [[Phase(11, 2150, 0.15), Phase(3, 40), _make_thermostat_phase(38, 2150, 260, 0.38)]],
        [UsagePattern(0.7, 18.1, 0.7), UsagePattern(0.1, 12, 0.8, weekend=5)],
    ),
    "washing_machine": ApplianceSpec(
        [
            [
                _FILL,
                _make_tumble_phase(5),
                Phase(minutes, 2050, 0.15),
                _make_tumble_phase(30),
                _FILL,
                _make_tumble_phase(20),
                *_SPIN,
            ]
            for minutes in (9, 14, 24)
        ],
        [UsagePattern(0.35, 10, 1.8, weekend=2.8), UsagePattern(0.3, 18.5, 1.5)],
        attended=False,
    ),
    "dishwasher": ApplianceSpec(
        [
            [
                Phase(8, 85),
                Phase(minutes, 1900),
                _CIRCULATE,
                Phase(2, 30),
                _CIRCULATE,
                Phase(13, 1900),
                Phase(5, 85),
                Phase(2, 30),
            ]
            for minutes in (12, 18)
        ],
        [UsagePattern(0.65, 20.6, 1.0), UsagePattern(0.08, 13.5, 1.5, weekend=4)],
        attended=False,
    ),
    "tumble_dryer": ApplianceSpec(
        [[Phase(26, 2400, 0.25), _make_thermostat_phase(24, 2400, 300, 0.6), Phase(9, 210)]],
        [UsagePattern(0.1, 13, 1.8, weekend=4), UsagePattern(0.12, 20, 1.0)],
        attended=False,
    ),
    "television": ApplianceSpec(
        [[Phase(100, 115, 0.55, 150, flutter=0.07)]],
        [
            UsagePattern(1.8, 19.8, 1.4),
            UsagePattern(0.3, 0.5, 0.3, after="waking"),
            UsagePattern(0.5, 14, 2.5, 2),
        ],
    ),
}

UNMETERED = {
    "hob": ApplianceSpec(
        [
            [Phase(5, watts, 0.3), _make_thermostat_phase(14, watts, 50, 0.4)]
            for watts in (1150, 1700)
        ],
        [UsagePattern(1.0, 18.2, 0.7), UsagePattern(0.3, 12.4, 0.6, weekend=2)],
    ),
    "toaster": ApplianceSpec(
        [[Phase(2.6, 900, 0.2)]], [UsagePattern(0.8, 0.6, 0.25, after="waking")]
    ),
    "hair_dryer": ApplianceSpec(
        [[Phase(4, 1500, 0.4)]], [UsagePattern(0.45, 0.9, 0.25, after="waking")]
    ),
    "chores": ApplianceSpec(
        [
            [Phase(16, 780, 0.5, 170, 0.8, 0.05)],
            [Phase(2, 1600), _make_thermostat_phase(22, 1600, 75, 0.3)],
        ],
        [UsagePattern(0.35, 13, 3.5, weekend=2.5)],
    ),
    "computer": ApplianceSpec(
        [[Phase(85, watts, 0.6, 200, flutter=0.2)] for watts in (55, 140)],
        [UsagePattern(1.6, 12.5, 3), UsagePattern(0.9, 19.5, 1.8)],
    ),
    "gadgets": ApplianceSpec(
        [[Phase(18, watts, 0.9)] for watts in (12, 25, 45, 80, 190)],
        [UsagePattern(9, 14, 5.5), UsagePattern(1.5, 0.5, 0.4, after="waking")],
        attended=False,
    ),
}
