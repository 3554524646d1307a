"""A surrogate load for a day away, made from the home's own recent days at home."""

import numpy as np

from loadveil.battery.controller import State
from loadveil.battery.load_history import choose_slot_s
from loadveil.grid import DAY_S, Grid, Ints, get_weekday, is_weekend
from loadveil.trace import Watts

HOME_DAYS = 35
_SLOT_S = 300
_MIN_COVERAGE = 0.9
_HALF_LIFE_DAYS = 10.0  # recent days have the same season, and often the same weather
_OTHER_WEEKDAY_WEIGHT, _OTHER_KIND_WEIGHT = 0.1, 0.002  # the kinds are weekday and weekend
_SHIFT_S = 1200.0
_SCALE_SIGMA = 0.08


def record_home_days(state: State, grid: Grid, load_w: Watts) -> None:
    """Add readings at home to ``state["home_days"]``: the mean W by day and slot, newest last."""
    slot_s = _SLOT_S if grid.step_s <= _SLOT_S else choose_slot_s(grid.step_s, 0)
    days_w = state.setdefault("home_days", np.zeros((HOME_DAYS, DAY_S // slot_s), np.float32))
    counts = state.setdefault("home_counts", np.zeros(days_w.shape, np.uint16))
    dates = state.setdefault("home_dates", np.full(HOME_DAYS, -1))
    is_measured = ~np.isnan(load_w)
    day, slot = grid.day[is_measured], grid.second_of_day[is_measured] // slot_s
    for number in np.unique(day)[-HOME_DAYS:]:
        if number != dates[-1]:
            for values in (days_w, counts, dates):
                values[:-1], values[-1] = values[1:], 0
            dates[-1] = number
        rows = day == number
        total_w = np.bincount(slot[rows], load_w[is_measured][rows], days_w.shape[1])
        total_w += days_w[-1] * counts[-1]
        counts[-1] += np.bincount(slot[rows], minlength=days_w.shape[1]).astype(np.uint16)
        days_w[-1] = total_w / np.maximum(counts[-1], 1)


def get_surrogate_w(state: State, grid: Grid, rng: np.random.Generator) -> Watts:
    """Return the surrogate load on ``grid``, or zeros if no whole day at home is known."""
    surrogate_w = np.zeros(grid.count)
    for day in np.unique(grid.day):
        if day != state.get("surrogate_date"):
            state["surrogate_w"] = _draw_day_w(state, day, rng)
            state["surrogate_date"] = np.array(day)
        day_w, rows = state["surrogate_w"], grid.day == day
        surrogate_w[rows] = day_w[grid.second_of_day[rows] * len(day_w) // DAY_S]
    return surrogate_w


def _draw_day_w(state: State, day: Ints, rng: np.random.Generator) -> Watts:
    """Splice two similar days, each shifted in time, and scale the result."""
    is_known = state.get("home_counts", np.zeros((1, 1))) > 0
    rows = np.flatnonzero(is_known.mean(axis=1) >= _MIN_COVERAGE)
    if not len(rows):
        return np.zeros(1)
    dates, slots = state["home_dates"][rows], np.arange(is_known.shape[1])
    weights = 0.5 ** ((dates.max() - dates) / _HALF_LIFE_DAYS)
    weights *= np.where(get_weekday(dates) == get_weekday(day), 1.0, _OTHER_WEEKDAY_WEIGHT)
    weights *= np.where(is_weekend(dates) == is_weekend(day), 1.0, _OTHER_KIND_WEIGHT)
    first_w, second_w = (
        np.interp(
            slots + round(rng.normal(0, _SHIFT_S) * len(slots) / DAY_S),
            slots[is_known[row]],
            state["home_days"][row, is_known[row]],
            period=len(slots),
        )
        for row in rng.choice(rows, 2, p=weights / weights.sum())
    )
    scale = rng.lognormal(-(_SCALE_SIGMA**2) / 2, _SCALE_SIGMA)
    return np.asarray(scale * np.where(slots < rng.integers(len(slots)), first_w, second_w))
