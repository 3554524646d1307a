"""Split a home's net flow into its secret load and the flows that are public."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loadveil.grid import Floats, Grid, Ints, regrid
from loadveil.trace import Trace, Watts

_WINDOW_EDGES_H = np.array([-24, -6, -2, 0, 1, 3, 7, 25])


@dataclass(frozen=True, eq=False)
class PublicSupply:
    """Solar output minus the pass-through loads, on ``grid``. Every attacker knows it.

    ``watts`` is None in a home that has neither. A gap in either counts as 0 W, so that the flow
    stays in the secret, which can only overstate a leak.
    """

    grid: Grid
    watts: Watts | None = None

    @classmethod
    def from_trace(cls, home: Trace, pass_through: Sequence[str] = ()) -> PublicSupply:
        if home.solar is None and not pass_through:
            return cls(home.grid)
        solar_w = 0.0 if home.solar is None else np.nan_to_num(home.solar)
        return cls(home.grid, solar_w - home.sum_appliances_w(pass_through))

    def resample_w(self, grid: Grid) -> Watts:
        if self.watts is None:
            return np.zeros(grid.count)
        return np.nan_to_num(regrid(self.watts, self.grid, grid))

    def compute_load(self, meter: Trace) -> Trace:
        """Return the load that ``meter`` implies. For the raw meter, that is the secret."""
        if self.watts is None:
            return meter
        return Trace(meter.grid, meter.net_w + self.resample_w(meter.grid))

    def build_hourly_columns(self, hours: Grid) -> list[Floats]:
        """Return the mean supply in windows from a day before each hour to a day after it."""
        if self.watts is None:
            return []
        return [compute_window_means(self.resample_w(hours), _WINDOW_EDGES_H)]


def compute_window_means(values: Floats, edges: Ints) -> Floats:
    """Return, for each row, the means of ``values`` between consecutive offsets in ``edges``."""
    reach = int(np.abs(edges).max())
    sums = np.r_[0, np.cumsum(np.pad(values, reach, mode="edge"))]
    at_edges = sums[np.arange(len(values))[:, None] + reach + edges]
    return np.asarray(np.diff(at_edges, axis=1) / np.diff(edges))
