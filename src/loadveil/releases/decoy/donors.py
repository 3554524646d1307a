"""A load made of other homes' days, in place of the simulated home's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, YEAR_DAYS, Floats, Grid, Ints, is_weekend
from loadveil.household.climate import locate_zone
from loadveil.releases.decoy.targets import EnergyTargets
from loadveil.trace import Trace, Watts

_DAY_BOUNDARY_S = 4 * HOUR_S  # days are joined when the least is running


class _DonorDays(NamedTuple):
    """A donor's whole days: the first row of each in ``watts``, and its date."""

    watts: Watts
    first_row: Ints
    date: Ints
    zone: str | None


class DonorLoad:
    """One donor's days, each of the same kind and season as the day that it stands in for."""

    def __init__(
        self, donors: Mapping[str, Trace], grid: Grid, mean_w: float, rng: np.random.Generator
    ) -> None:
        candidates = [
            _select_complete_days(donor, grid.step_s, name) for name, donor in donors.items()
        ]
        mismatch = [abs(np.log((days.watts.mean() + 1) / (mean_w + 1))) for days in candidates]
        days = candidates[int(np.argmin(mismatch + rng.normal(0, 0.2, len(candidates))))]
        date, second = np.divmod(grid.local_s - _DAY_BOUNDARY_S, DAY_S)
        opposite = locate_zone(days.zone)[0] * locate_zone(grid.zone)[0] < 0
        used = np.zeros(len(days.date))
        first_rows = []
        for output_date in range(date.min(), date.max() + 1):
            years = (days.date - output_date) / YEAR_DAYS + opposite / 2
            other_kind = is_weekend(days.date) != is_weekend(np.array(output_date))
            months_off = 12 * np.abs(years - np.rint(years))
            day = np.argmin(months_off + 6 * other_kind + used + rng.gumbel(0, 0.5, len(used)))
            used[day] += 1
            first_rows.append(days.first_row[day])
        rows = np.array(first_rows)[date - date.min()] + second // grid.step_s
        self.usual_w = days.watts[rows] + 1e-3

    def generate_load_w(self, targets: EnergyTargets) -> Watts:
        return targets.scale_smoothly(self.usual_w)


def _select_complete_days(donor: Trace, step_s: int, name: str) -> _DonorDays:
    """Days that are 95% measured, with what is missing bridged."""
    donor.grid.require_zone(name)
    if donor.step_s > step_s:
        raise InputError(
            f"{name} has a reading every {donor.step_s} s, too few for a decoy with one "
            f"every {step_s} s: choose finer data"
        )
    if donor.export is not None and donor.solar is None and np.nansum(donor.export) > 0:
        raise InputError(f"{name} exports, so its load is unknown: choose another")
    load_w: Floats = donor.net_w if donor.solar is None else donor.net_w + donor.solar
    home = Trace(donor.grid, np.maximum(load_w, 0)).resample(step_s)
    date = (home.grid.local_s - _DAY_BOUNDARY_S) // DAY_S
    firsts = np.flatnonzero(np.diff(date) > 0) + 1
    length = -(-DAY_S // step_s)
    firsts = firsts[firsts + length <= len(home)]
    measured = np.append(0, np.cumsum(home.present))
    firsts = firsts[measured[firsts + length] - measured[firsts] >= 0.95 * length]
    if not len(firsts):
        raise InputError(f"{name} has no whole day of readings: choose longer data")
    rows = np.flatnonzero(home.present)
    watts = np.interp(np.arange(len(home)), rows, home.mains[rows])
    return _DonorDays(watts, firsts, date[firsts], donor.zone)
