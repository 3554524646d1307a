"""Resample a home's known days into new histories, on which an attacker can run the defence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from loadveil.attacks.public_supply import PublicSupply
from loadveil.grid import DAY_S, Ints, Mask
from loadveil.trace import Trace

_NEAREST_DAYS = 20  # donors come from the same season
_SHIFT_STD_S = 1200
_MAX_SCALING = 0.12


def sample_surrogate_home(
    home: Trace, known_days: Mask, pass_through: Sequence[str], rng: np.random.Generator
) -> Trace:
    """Return ``home`` with each day's load spliced from two nearby ``known_days``.

    Each part is shifted in time and rescaled. No other day's load is read. Gaps, solar output and
    the ``pass_through`` columns are public, and stay as they are.
    """
    grid, public = home.grid, PublicSupply.from_trace(home, pass_through)
    day, offset = grid.day - grid.day[0], grid.second_of_day // grid.step_s
    day_count, per_day = len(known_days), DAY_S // grid.step_s
    first_rows = np.searchsorted(day, np.arange(day_count)).clip(max=grid.count - 1)
    midnight_rows = first_rows - offset[first_rows]
    part = 2 * day + (offset >= rng.integers(per_day, size=day_count)[day])
    donor = _sample_donor_days(known_days, rng)
    shift = np.rint(rng.normal(0, _SHIFT_STD_S / grid.step_s, len(donor))).astype(int)
    rows = (midnight_rows[donor][part] + (offset + shift[part]) % per_day).clip(0, grid.count - 1)
    scale = 1 + rng.uniform(-_MAX_SCALING, _MAX_SCALING, len(donor))
    load_w = np.where(known_days[day], public.compute_load(home).net_w, np.nan)[rows] * scale[part]
    return replace(
        home.metered(np.where(home.present, load_w - public.resample_w(grid), np.nan)),
        solar=home.solar,
        occupied=None if home.occupied is None else home.occupied[rows],
        appliances={name: home.appliances[name] for name in pass_through},
    )


def _sample_donor_days(known_days: Mask, rng: np.random.Generator) -> Ints:
    """Return two of the nearest known days for each day."""
    candidates = np.flatnonzero(known_days)
    count = min(_NEAREST_DAYS, len(candidates))
    nearest = np.searchsorted(candidates, np.arange(len(known_days))).repeat(2)
    first = (nearest - count // 2).clip(0, len(candidates) - count)
    return np.asarray(candidates[first + rng.integers(count, size=len(first))])
