"""Queries to the adversaries, summed by class of readings.

The probe reads no labels of the released trace. A vote of the adversaries on its true readings
replaces them.
"""

from collections.abc import Sequence

import numpy as np

from loadveil.appliances import ON_W
from loadveil.grid import DAY_S, Floats, Grid, Ints, Mask
from loadveil.parallel import map_threaded
from loadveil.releases.gan.adversaries import VOTE_WEIGHTS, Adversaries
from loadveil.releases.gan.modulation import MAX_SEARCHED_READINGS, Modulator
from loadveil.releases.obfuscation_plan import DecoyPlan
from loadveil.trace import Trace, Watts


class Probe:
    """``classes`` holds the policy indices that occur in the probed rows.

    ``positives`` is the expected count of on-readings of each hidden appliance that has any. Every
    sum is scaled to the size of its class in the whole trace.
    """

    def __init__(self, plan: DecoyPlan, modulator: Modulator, adversaries: Adversaries) -> None:
        trace, rows = plan.trace, select_probed_rows(plan.trace.grid)
        self.modulator, self._adversaries = modulator.select_rows(rows), list(adversaries.values())
        self._grid = trace.grid[: len(rows)]
        self._export_w = None if trace.export is None else trace.export[rows]
        self.classes, self._groups = np.unique(self.modulator.classes, return_inverse=True)
        self._scale: Floats = np.bincount(modulator.classes)[self.classes] / np.bincount(
            self._groups
        )
        self._total_w, self._reading_count = float(np.nansum(trace.mains)) or 1.0, len(trace)

        self._names = np.array(plan.inventory.names)[~plan.kept]
        weights = {name: weight for name, weight in VOTE_WEIGHTS.items() if name in adversaries}
        voters = [list(adversaries).index(name) for name in weights]
        detected = self._detect_appliances(self.modulator.true_w, voters)
        votes = detected[0] * np.average(detected, axis=0, weights=list(weights.values()))
        is_detected = votes.any(axis=1)
        self._names, self._votes = self._names[is_detected], votes[is_detected]
        self.positives: Floats = self._votes @ self._scale[self._groups]

    def measure_changes(self, mains_w: Watts) -> Floats:
        """Return ``[class, 2]``: the energy error, and the share of readings that are modulated."""
        errors_w = mains_w - self.modulator.true_w
        excess_w, _ = self._sum_by_class(~np.isnan(mains_w), errors_w)
        is_modulated = np.abs(mains_w - self.modulator.rendered_w) > 0
        _, modulated_count = self._sum_by_class(is_modulated, errors_w)
        return np.column_stack([excess_w / self._total_w, modulated_count / self._reading_count])

    def count_positives(self, mains_w: Watts, adversaries: Sequence[int]) -> Floats:
        """Return ``[class, adversary, appliance, 2]``: the true and the predicted positives."""
        counts = [
            [self._sum_by_class(*pair) for pair in zip(detected, self._votes, strict=True)]
            for detected in self._detect_appliances(mains_w, adversaries)
        ]
        return np.moveaxis(np.array(counts), -1, 0)

    def _sum_by_class(self, mask: Mask, values: Floats) -> Floats:
        """Return ``[2, class]``: the sum of ``values`` in ``mask``, and the count of them."""
        groups, size = self._groups[mask], len(self.classes)
        sums = np.bincount(groups, values[mask], size), np.bincount(groups, minlength=size)
        return np.array(sums, np.float64) * self._scale

    def _detect_appliances(self, mains_w: Watts, adversaries: Sequence[int]) -> list[Mask]:
        """Return ``[appliance, reading]`` for each adversary: whether it is estimated to be on."""
        meter = Trace(self._grid, mains_w, self._export_w)

        def detect(index: int) -> Mask:
            estimates_w = self._adversaries[index].estimate(meter)
            return np.array([estimates_w[name] >= ON_W for name in self._names])

        return map_threaded(detect, adversaries, "Querying the adversaries")


def select_probed_rows(grid: Grid) -> Ints:
    """Return every row, or evenly spaced 24-hour blocks, which keep their time of day."""
    if grid.count <= MAX_SEARCHED_READINGS:
        return np.arange(grid.count)
    size = max(DAY_S // grid.step_s, 1)
    blocks = (
        np.linspace(0, grid.count // size - 1, MAX_SEARCHED_READINGS // size)
        .round()
        .astype(np.int64)
    )
    return np.ravel(blocks[:, None] * size + np.arange(size))
