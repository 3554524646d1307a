"""Who lives in the simulated home, and when they sleep, go out and go on holiday."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints, Mask, get_local_day, get_weekday
from loadveil.household.climate import Climate, sample_climate
from loadveil.household.load_segments import LoadSegments, join_segments, make_segments
from loadveil.settings import Settings

_SETTLED_DAYS = 8  # no trip starts earlier, so that a short trace shows a lived-in home


class Household(Settings):
    """A simulated home. The defaults use about 10 kWh a day."""

    people: float = Field(3, ge=0.5, le=12)
    """Sets how often things are used."""
    days_out: int = Field(4, ge=0, le=5)
    """Weekdays on which the home is empty through working hours."""
    trips_per_year: float = Field(10, ge=0, le=26)
    """Mostly long weekends; one in four is a holiday of a week or so."""
    shift_hours: float = Field(0, ge=-12, le=12)
    """Moves the whole routine later in the day, as shift work does."""
    shift_from_day: int = Field(0, ge=0)
    """The day on which ``shift_hours`` takes effect, counted from 0."""
    heating_kw: float = Field(0, ge=0, le=20)
    """Electric heating that runs on cold days."""
    cooling_kw: float = Field(0, ge=0, le=20)
    """Air conditioning that runs on hot days."""
    solar_kw: float = Field(0, ge=0, le=100)
    """The roof array's rating. Above 0 the trace has ``solar`` and ``export``."""
    daily_kwh: float | None = Field(None, gt=0)
    """Scale every load so that the mean day uses this much, before ``peak_kw`` cuts any."""
    peak_kw: float | None = Field(None, gt=0)
    """The most that the home draws: above it, every load is cut in proportion."""
    variant: int = Field(0, ge=0)
    """Picks the appliances' ratings and the residents' habits. The seed picks only the days."""


@dataclass(frozen=True)
class OccupantSchedule:
    """What the residents did, day by day. Times are seconds since 1970 UTC.

    ``origin_s`` is the hour 0 of each day's routine. ``up`` holds the times when someone is
    at home and awake, and ``out`` those in which no one is at home; each is sorted and disjoint.
    """

    origin_s: Floats
    weekend: Mask
    away: Mask
    wake_s: Floats
    bed_s: Floats
    up: LoadSegments
    out: LoadSegments
    climate: Climate

    def get_awake_until_s(self, epoch_s: Floats) -> Floats:
        """When the residents next leave or go to bed; not after ``epoch_s`` if they have."""
        segment = np.searchsorted(self.up.start_s, epoch_s, side="right")
        return np.append(-np.inf, self.up.end_s)[segment]


def sample_schedule(grid: Grid, home: Household, rng: np.random.Generator) -> OccupantSchedule:
    """The days that cover ``grid``, and one more on either side."""
    first, last = (get_local_day(time_s, grid.zone) for time_s in (grid.start_s, grid.end_s))
    day = np.arange(first - 1, last + 2)
    offset_s = np.array([grid.get_offset_s(int(date) * DAY_S + DAY_S // 2) for date in day])
    midnight_s = (day * DAY_S - offset_s).astype(np.float64)
    origin_s = midnight_s + HOUR_S * home.shift_hours * (day - first >= home.shift_from_day)
    weekday = get_weekday(day)
    away = _sample_trips(weekday, home.trips_per_year, rng)
    times_s = (origin_s[:, None] + HOUR_S * _sample_hours(weekday, home, rng)).ravel()
    wake_s, leave_s, back_s, out_s, in_s, bed_s = np.maximum.accumulate(times_s).reshape(-1, 6).T
    # A trip takes in whole days: it starts on the evening before, and ends on the morning after.
    leaving, returning = np.roll(away, -1), np.roll(away, 1)
    wake_s, leave_s = (np.where(returning, back_s, at_s) for at_s in (wake_s, leave_s))
    in_s, bed_s = (np.where(leaving, out_s, at_s) for at_s in (in_s, bed_s))
    stays = [(wake_s, leave_s), (back_s, out_s), (in_s, bed_s)]
    up = join_segments(make_segments(since_s[~away], until_s[~away]) for since_s, until_s in stays)
    outings = [(leave_s, back_s), (out_s, in_s)]
    trips = make_segments(bed_s[leaving & ~away], wake_s[returning & ~away])
    out = join_segments(
        [trips, *(make_segments(since[~away], until[~away]) for since, until in outings)]
    )
    climate = sample_climate(grid.zone, midnight_s + DAY_S / 2, rng)
    return OccupantSchedule(
        origin_s,
        weekday >= 5,
        away,
        wake_s,
        bed_s,
        _merge_adjacent(up),
        _merge_adjacent(out),
        climate,
    )


def _sample_hours(weekday: Ints, home: Household, rng: np.random.Generator) -> Floats:
    """Each day's hours of waking, leaving, return, going out again, return, and bed."""
    days = len(weekday)
    variant_rng = np.random.default_rng([home.variant, 0])
    early, late = (0.0, 0.0) if home.variant == 0 else variant_rng.normal(0, 0.5, 2)
    usual = np.isin(weekday, variant_rng.permutation(5)[: home.days_out])
    works = usual & (rng.random(days) < 0.88)
    weekend = weekday >= 5
    wake = early + np.where(weekend, rng.normal(8.2, 0.6, days), rng.normal(6.6, 0.25, days))
    errand = rng.uniform(10, 14.5, days)
    errand_hours = np.minimum(rng.gamma(2.5, 1.0, days), 5) * (rng.random(days) < 0.75)
    leave = np.where(works, wake + rng.normal(1.7, 0.2, days), errand)
    back = np.where(works, rng.normal(16.8, 0.7, days), errand + errand_hours)
    night_off = np.isin(weekday, (4, 5))
    out = np.maximum(rng.normal(19, 0.6, days), back + 0.6)
    goes_out = rng.random(days) < np.where(night_off, 0.3, 0.1)
    home_again = out + goes_out * rng.uniform(1.2, 3.5, days)
    bed = late + np.where(night_off, rng.normal(23.7, 0.6, days), rng.normal(22.9, 0.35, days))
    return np.stack([wake, leave, back, out, home_again, np.maximum(bed, home_again + 0.4)], axis=1)


def _sample_trips(weekday: Ints, per_year: float, rng: np.random.Generator) -> Mask:
    """Whole days away. Trips are spread out, and start on a Saturday. The last day is at home."""
    away = np.zeros(len(weekday), dtype=np.bool_)
    if per_year == 0:
        return away
    spacing = 365 / per_year
    for earliest in np.arange(_SETTLED_DAYS, len(weekday), spacing):
        first = int(earliest + rng.uniform(0, spacing / 2))
        first += (5 - weekday[0] - first) % 7
        away[
            first : first + (rng.integers(6, 10) if rng.random() < 0.25 else rng.integers(2, 5))
        ] = 1
    away[-1] = False
    return away


def _merge_adjacent(segments: LoadSegments) -> LoadSegments:
    """Sort disjoint segments, and merge those that touch."""
    start_s, end_s = np.sort(segments.start_s), np.sort(segments.end_s)
    return make_segments(start_s[~np.isin(start_s, end_s)], end_s[~np.isin(end_s, start_s)])
