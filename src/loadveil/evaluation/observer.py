"""What an observer with no labels and no training learns from a meter."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from loadveil.attacks.absence import MIN_DAYS, detect_away_days
from loadveil.attacks.activity import DailyRoutine, estimate_routine
from loadveil.attacks.events import KINDS, Events, find_events
from loadveil.attacks.public_supply import PublicSupply
from loadveil.evaluation.findings import describe_shortfall
from loadveil.grid import HOUR_S, Mask, convert_to_date, find_true_runs, is_weekend
from loadveil.metrics.days import DayTable, build_day_table, round_to_hour_divisor
from loadveil.trace import Trace


@dataclass(frozen=True)
class EventKind:
    """The events of one kind, with their medians. ``hour`` is when most of them start."""

    name: str
    events: Events
    per_week: float
    power_w: float
    minutes: float
    hour: int


@dataclass(frozen=True, eq=False, repr=False)
class Observation:
    """``away`` marks days of ``hours``. ``needs`` says why it and the routines are empty, if so."""

    hours: DayTable
    away: Mask
    routines: dict[str, DailyRoutine]
    event_kinds: list[EventKind]
    needs: str | None

    @property
    def event_count(self) -> int:
        return sum(len(kind.events) for kind in self.event_kinds)

    @property
    def clearest_routine(self) -> tuple[str, DailyRoutine] | None:
        """The first kind of day with a waking or bed time."""
        for days, usual in self.routines.items():
            if (usual.waking_hour, usual.bed_hour) != (None, None):
                return days, usual
        return None

    @property
    def away_periods(self) -> list[tuple[date, date]]:
        """The first and last date of each run of likely away days."""
        runs = (find_true_runs(self.away) + self.hours.first_day).tolist()
        return [(convert_to_date(first), convert_to_date(end - 1)) for first, end in runs]

    def __repr__(self) -> str:
        away = f"needs {self.needs}" if self.needs else f"{self.away.sum()} likely away days"
        return f"Observation({away}, {self.event_count} large events)"

    def summary(self) -> dict[str, Any]:
        return {
            "away_days": [str(day) for day in self.hours.day[self.away].astype("datetime64[D]")],
            "routine": {
                days: {"waking_hour": usual.waking_hour, "bed_hour": usual.bed_hour}
                for days, usual in self.routines.items()
            },
            "events": [
                {"kind": kind.name, "count": len(kind.events)}
                | {key: getattr(kind, key) for key in ("per_week", "power_w", "minutes", "hour")}
                for kind in self.event_kinds
            ],
            "needs": self.needs,
        }


def observe_meter(trace: Trace, pass_through: Sequence[str] = ()) -> Observation:
    """The routine and the days away are read from the household's own load, where it is known."""
    hours, kinds = build_day_table(trace), _summarise_events(trace)
    if needs := _describe_missing_data(trace, hours):
        return Observation(hours, np.zeros(len(hours.watts), dtype=bool), {}, kinds, needs)
    load = PublicSupply.from_trace(trace, pass_through).compute_load(trace)
    away = detect_away_days(build_day_table(load))
    slots = build_day_table(load, round_to_hour_divisor(max(trace.step_s, 900)))
    weekend = is_weekend(hours.day)
    routines = {
        name: usual
        for name, days in (("weekdays", ~weekend), ("weekends", weekend))
        if (usual := estimate_routine(slots, days & hours.is_complete & ~away))
    }
    return Observation(hours, away, routines, kinds, None)


def _describe_missing_data(trace: Trace, hours: DayTable) -> str | None:
    if trace.step_s > HOUR_S:
        return "a reading at least every hour"
    if hours.is_complete.sum() < MIN_DAYS:
        return describe_shortfall(f"{MIN_DAYS} days of readings", hours.is_complete.sum())
    return None if trace.zone else "the home's time zone: add `tz`, such as `tz=Europe/London`"


def _summarise_events(trace: Trace) -> list[EventKind]:
    events, weeks = find_events(trace), trace.measured_days / 7
    return [
        EventKind(
            name,
            selected,
            len(selected) / weeks,
            float(np.median(selected.power_w)),
            float(np.median(selected.minutes)),
            int(np.bincount(selected.hour).argmax()),
        )
        for name in KINDS
        if len(selected := events.select_kind(name))
    ]
