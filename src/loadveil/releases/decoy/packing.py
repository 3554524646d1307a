"""Choose whole appliance cycles that fill each cell's energy without overflowing it."""

from dataclasses import dataclass

import numpy as np

from loadveil.grid import Floats, Grid, Ints, Mask
from loadveil.household.load_segments import LoadSegments, enumerate_pieces
from loadveil.releases.decoy.targets import CellRuns

_ROUNDS = 12


@dataclass(frozen=True)
class CycleEnergy:
    """Cycle ``cycle[i]`` would add ``sums_w[i]`` to the sum of cell ``cell[i]``'s readings."""

    cycle: Ints
    cell: Ints
    sums_w: Floats

    @classmethod
    def from_segments(
        cls, segments: LoadSegments, cycle: Ints, grid: Grid, runs: CellRuns
    ) -> CycleEnergy:
        """Compute the energy of ``segments``, each of which belongs to the given cycle."""
        start, end = (
            np.clip((time_s - grid.start_s) / grid.step_s, 0, grid.count) for time_s in segments[:2]
        )
        first, last = (
            np.searchsorted(runs.edges[1:-1], position, side="right") for position in (start, end)
        )
        segment, index = enumerate_pieces((last - first + 1) * (end > start))
        run = first[segment] + index
        rows = np.minimum(end[segment], runs.edges[run + 1]) - np.maximum(
            start[segment], runs.edges[run]
        )
        pairs, pair = np.unique(cycle[segment] * runs.count + runs.owner[run], return_inverse=True)
        sums_w = np.bincount(pair, rows * segments.watts[segment]).astype(np.float64)
        return cls(pairs // runs.count, pairs % runs.count, sums_w)

    def pack(self, priority: Floats, capacity_w: Floats) -> Mask:
        """Which cycles to take, lowest ``priority`` first, within each cell's ``capacity_w``.

        Each round takes the cycles that fit in every cell even if all before them are taken, then
        drops those that no longer fit at all. So small cycles fill what large ones leave.
        """
        rank = np.empty(len(priority), dtype=np.int64)
        rank[np.argsort(priority)] = np.arange(len(priority))
        order = np.argsort(self.cell * len(priority) + rank[self.cycle])
        cycle, cell, sums_w = self.cycle[order], self.cell[order], self.sums_w[order]
        taken = np.zeros(len(priority), dtype=np.bool_)
        for _ in range(_ROUNDS):
            settled = taken.copy()
            settled[cycle[sums_w > capacity_w[cell]]] = True
            waiting = ~settled[cycle]
            cycle, cell, sums_w = cycle[waiting], cell[waiting], sums_w[waiting]
            totals_w = np.bincount(cell, sums_w, len(capacity_w))
            queued_w = np.cumsum(sums_w) - (np.cumsum(totals_w) - totals_w)[cell]
            taken[cycle] = True
            taken[cycle[queued_w > capacity_w[cell]]] = False
            capacity_w = capacity_w - np.bincount(cell, sums_w * taken[cycle], len(capacity_w))
        return taken
