"""The target energy of each cell, and the gains that scale a curve to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints
from loadveil.releases.decoy.disclosure import Disclosure
from loadveil.trace import Watts

# Export keeps the sun's shape within a band, and so changes its gain only near the edges.
RAMP_S = {"mains": 4 * DAY_S, "export": HOUR_S}
_PRICE_CLASSES = np.array([-1.0, -0.3, 0.3, 1.0])  # edges, in standard deviations of a cell's price
_STEP_RATIO = 3  # the rise over two hours that counts as a timed load's start
_STEP_OVERSHOOT = 3  # how far its first half-hour may exceed the next hour, as its runs taper off


@dataclass(frozen=True)
class CellRuns:
    """``cell`` gives each interval's cell. A run is an unbroken span of one cell.

    Interpolation slopes over at most ``ramp`` intervals on either side of a run's edge.
    """

    cell: Ints
    count: int
    ramp: float = np.inf

    @cached_property
    def edges(self) -> Ints:
        return np.flatnonzero(np.diff(self.cell, prepend=-1, append=-1))

    @cached_property
    def owner(self) -> Ints:
        return self.cell[self.edges[:-1]]

    @cached_property
    def sizes(self) -> Floats:
        return np.bincount(self.owner, np.diff(self.edges), self.count).astype(np.float64)

    def sum_by_cell(self, values: Floats) -> Floats:
        sums = np.bincount(self.owner, np.add.reduceat(values, self.edges[:-1]), self.count)
        return sums.astype(np.float64)

    def average_by_cell(self, values: Floats) -> Floats:
        """Each cell's mean of the values that are not NaN; NaN if it has none."""
        known = self.sum_by_cell(1.0 - np.isnan(values))
        return self.sum_by_cell(np.nan_to_num(values)) / np.where(known > 0, known, np.nan)

    def expand_cells(self, by_cell: Floats) -> Floats:
        """Each interval's own cell's value."""
        return np.repeat(by_cell[self.owner], np.diff(self.edges))

    def interpolate_cells(self, by_cell: Floats) -> Floats:
        """The same with slopes in place of steps. Cells whose value is NaN are bridged."""
        values = by_cell[self.owner]
        known = ~np.isnan(values)
        if not known.any():
            return np.ones(len(self.cell))
        first, last = self.edges[:-1][known], self.edges[1:][known] - 1
        inset = np.minimum((last - first) / 2, self.ramp)
        knots = np.column_stack([first + inset, last - inset]).ravel()
        rows = np.arange(len(self.cell), dtype=np.float64)
        return np.interp(rows, knots, np.repeat(values[known], 2))


@dataclass(frozen=True)
class EnergyTargets:
    """What each cell's readings must sum to, in watts; NaN for the last cell, which stays empty.

    Where a cost is kept, ``costs`` is what the readings times ``price`` must sum to.
    """

    runs: CellRuns
    sums_w: Floats
    costs: Floats | None = None
    price: Floats | None = None

    @classmethod
    def from_disclosure(cls, disclosure: Disclosure, channel: str) -> EnergyTargets:
        cells, layout = disclosure.cells[channel], disclosure.layout
        ramp = RAMP_S[channel] / layout.grid.step_s
        runs = CellRuns(disclosure.locate_intervals(channel), len(cells) + 1, ramp)
        kept = np.array([*((cell.kwh, cell.cost) for cell in cells), (None, None)], dtype=float)
        sums_w, costs = kept.T / layout.grid.kwh_per_w
        if (price := layout.get_price(channel)) is None or np.isnan(costs).all():
            return cls(runs, sums_w)
        return cls(runs, sums_w, costs, np.nan_to_num(price))

    @property
    def mean_w(self) -> Floats:
        return self.sums_w / np.maximum(self.runs.sizes, 1)

    @property
    def overall_w(self) -> float:
        kept = ~np.isnan(self.sums_w)
        return float(self.sums_w[kept].sum() / max(self.runs.sizes[kept].sum(), 1))

    def add_energy(self, sums_w: Floats) -> EnergyTargets:
        return replace(self, sums_w=np.maximum(self.sums_w + sums_w, 0))

    def compute_ratios(self, watts: Watts) -> Floats:
        """The factor that each cell of ``watts`` lacks; NaN where none would do."""
        sums_w = self.runs.sum_by_cell(watts)
        return self.sums_w / np.where(sums_w > 0, sums_w, np.nan)

    def scale_smoothly(self, watts: Watts, rounds: int = 6) -> Watts:
        """``watts`` brought near the totals by a gain that has no steps."""
        for _ in range(rounds):
            watts = watts * self.runs.interpolate_cells(
                np.clip(self.compute_ratios(watts), 0.02, 50)
            )
        return watts

    def scale_exactly(self, watts: Watts) -> Watts:
        """``watts``, which has some energy in every cell, scaled to the exact totals and costs."""
        if self.costs is not None:
            watts = self._match_costs(watts)
        gain = np.where(self.sums_w == 0, 0, self.compute_ratios(watts))
        return watts * self.runs.expand_cells(gain)

    def split_by_price(self, usual_w: Watts) -> EnergyTargets:
        """Energy alone, in cells split by price, such that meeting it nearly gives the costs."""
        if self.price is None:
            return self
        parts = len(_PRICE_CLASSES) + 1
        part = parts * self.runs.cell + np.searchsorted(_PRICE_CLASSES, self._scores[0])
        runs = CellRuns(part, parts * self.runs.count, self.runs.ramp)
        return EnergyTargets(runs, runs.sum_by_cell(self.scale_exactly(usual_w)))

    def split_by_half_hour(self, grid: Grid) -> EnergyTargets:
        """Hourly cells in halves, with more energy in the half beside the busier neighbour.

        An hour between a quiet one and a far busier one probably holds the start of a timed load,
        such as a car's charger, and many tariffs change on the half-hour. Such loads end gradually.
        """
        if HOUR_S % (2 * grid.step_s):
            return self
        mean_w = self.runs.expand_cells(self.mean_w)
        padded_w = np.pad(mean_w, HOUR_S // grid.step_s, mode="edge")
        before_w, after_w = padded_w[: grid.count], padded_w[-grid.count :]
        rise_w, next_rise_w = mean_w - before_w, after_w - mean_w
        ramp_w = np.median([rise_w, next_rise_w, 0 * rise_w], axis=0) / 4  # the minmod slope
        step_w = np.maximum(np.minimum(rise_w, _STEP_OVERSHOOT * next_rise_w), 0)
        is_step = after_w > _STEP_RATIO * before_w
        tilt_w = np.nan_to_num(np.where(is_step, step_w, ramp_w))
        is_late = grid.second_of_day % HOUR_S >= HOUR_S // 2
        shape_w = np.nan_to_num(mean_w) + np.where(is_late, tilt_w, -tilt_w) + 1e-9
        runs = CellRuns(2 * self.runs.cell + is_late, 2 * self.runs.count, self.runs.ramp)
        return EnergyTargets(runs, runs.sum_by_cell(self.scale_exactly(shape_w)))

    @cached_property
    def _scores(self) -> tuple[Floats, Floats]:
        """Each interval's price, and each cell's target mean price, as standard scores there."""
        assert self.price is not None and self.costs is not None
        runs, sizes = self.runs, np.maximum(self.runs.sizes, 1)
        mean = runs.sum_by_cell(self.price) / sizes
        above = self.price - runs.expand_cells(mean)
        free = np.isnan(self.costs) | (self.sums_w == 0)
        spread = np.where(free, np.inf, np.sqrt(runs.sum_by_cell(above**2) / sizes))
        target = np.where(free, mean, self.costs / np.where(free, 1, self.sums_w))
        return above / runs.expand_cells(spread), (target - mean) / spread

    def _match_costs(self, watts: Watts) -> Watts:
        """The least change (in relative entropy) that gives each cell its cost.

        That is a gain exponential in the price. Its slope is found by Newton's method, kept within
        a bracket. A trace of energy is first put everywhere, so that any cost can be reached.
        """
        runs, (score, target) = self.runs, self._scores
        # Sum over spans of one price, of which there are far fewer than readings.
        starts = np.union1d(runs.edges[:-1], np.flatnonzero(np.diff(score)) + 1)
        cell, deviation = runs.cell[starts], score[starts] - target[runs.cell[starts]]
        watts = watts + runs.expand_cells(1e-9 * np.nan_to_num(self.mean_w) + 1e-300)
        weight = np.log(np.add.reduceat(watts, starts))
        slope, low, high = np.zeros(runs.count), *np.full((2, runs.count), [[-np.inf], [np.inf]])
        for _ in range(80):
            exponent = weight + slope[cell] * deviation
            top = np.full(runs.count, -np.inf)
            np.maximum.at(top, cell, exponent)
            share = np.exp(exponent - top[cell])
            share /= np.bincount(cell, share)[cell]
            error, square = (np.bincount(cell, share * deviation**n, runs.count) for n in (1, 2))
            if not (unmet := np.abs(error) > 1e-11).any():
                break
            low, high = np.where(error < 0, slope, low), np.where(error > 0, slope, high)
            reach = 1 + np.abs(slope)
            newton = slope - np.clip(error / np.maximum(square - error**2, 1e-200), -reach, reach)
            ahead = np.clip(newton, (slope + 3 * low) / 4, (slope + 3 * high) / 4)
            slope = np.where(unmet, np.clip(ahead, -1e7, 1e7), slope)
        lengths = np.diff(starts, append=len(watts))
        return np.asarray(watts / np.repeat(np.exp(weight), lengths) * np.repeat(share, lengths))
