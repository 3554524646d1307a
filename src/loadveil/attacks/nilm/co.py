"""Combinatorial optimisation (Hart 1992): explain each reading on its own."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from loadveil.appliances import GAP, Appliance, States, learn_appliances, serialize_appliances
from loadveil.attacks.nilm.model import Decoder, Training, compute_true_states
from loadveil.attacks.nilm.residual import compute_log_density
from loadveil.grid import Floats
from loadveil.store import Arrays, require_valid
from loadveil.trace import Trace, Watts

_MAX_TICKS = 4096
_CHUNK = 1 << 15


class CombinatorialOptimisation(Decoder):
    """The combination of states that leaves the likeliest remainder, weighted by its prior.

    Hart takes the nearest total, which attributes all unmetered load to the appliances. Powers are
    counted in whole ticks of ``tick_w``, so a subset-sum table stands for every combination,
    however many there are, and decoding is one look-up a reading.
    """

    def __init__(self, labelled: Trace, training: Training = Training()) -> None:
        self.appliances = learn_appliances(labelled, training.states)
        _, remainder_w = compute_true_states(labelled, self.appliances)
        top_w = sum(appliance.levels_w[-1] for appliance in self.appliances)
        top_w += max(float(np.nanquantile(remainder_w, 0.999)), 0.0)
        self.tick_w = max(1.0, top_w / _MAX_TICKS)
        self.ticks = int(top_w / self.tick_w) + len(self.appliances) + 1
        residuals_w = np.arange(1 - self.ticks, self.ticks) * self.tick_w
        self.log_remainder = compute_log_density(remainder_w, residuals_w)

        log_priors, combinations = _compute_subset_sums(self.appliances, self.tick_w, self.ticks)
        # Row r holds the remainder's log density for a reading of r ticks, against each total.
        fits = sliding_window_view(self.log_remainder[::-1].copy(), self.ticks)[::-1]
        totals = [np.argmax(fit + log_priors) for fit in fits]
        self._table = np.pad(combinations[:, totals], ((0, 0), (0, 1)), constant_values=GAP)

    def decode(self, mains_w: Watts) -> States:
        return self._look_up_readings(self._table, mains_w)

    def estimate(self, meter: Trace) -> dict[str, Watts]:
        rows = zip(self.appliances, self._table, strict=True)
        table_w = np.stack([appliance.get_levels_w(states) for appliance, states in rows])
        names = (appliance.name for appliance in self.appliances)
        return dict(zip(names, self._look_up_readings(table_w, meter.mains), strict=True))

    def serialize(self) -> Arrays:
        return serialize_appliances(self.appliances) | {
            "tick_w": np.array(self.tick_w),
            "log_remainder": self.log_remainder,
            "table": self._table,
        }

    @classmethod
    def restore(cls, names: Sequence[str], arrays: Arrays) -> Self:
        decoder = cls._restore_appliances(names, arrays)
        decoder.tick_w, decoder.log_remainder = float(arrays["tick_w"]), arrays["log_remainder"]
        decoder.ticks = (len(decoder.log_remainder) + 1) // 2
        require_valid(decoder.tick_w >= 1, decoder.ticks > 0)
        decoder._table = decoder._check_table(arrays["table"], decoder.ticks + 1)
        return decoder

    def _look_up_readings[Cell: np.generic](
        self, table: NDArray[Cell], mains_w: Watts
    ) -> NDArray[Cell]:
        results = np.empty((len(table), len(mains_w)), dtype=table.dtype)
        for first in range(0, len(mains_w), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            ticks = np.clip(mains_w[chunk] * (1 / self.tick_w) + 0.5, 0, self.ticks - 1)
            columns = np.fmin(ticks, self.ticks).astype(np.intp)  # NaN takes the last column
            for row, out in zip(table, results, strict=True):
                row.take(columns, out=out[chunk], mode="clip")
        return results


def _compute_subset_sums(
    appliances: tuple[Appliance, ...], tick_w: float, ticks: int
) -> tuple[Floats, States]:
    """For each total in ticks, the log probability of its likeliest combination, and its states."""
    log_priors = np.full(ticks, -np.inf)
    log_priors[0] = 0.0
    combinations = np.empty((0, ticks), dtype=np.int8)
    for appliance in appliances:
        shifts = np.rint(np.maximum(appliance.levels_w, 0) / tick_w).astype(np.intp)
        before = np.arange(ticks) - shifts[:, None]
        options = np.where(before >= 0, log_priors[before], -np.inf)
        options += np.log(appliance.shares)[:, None]
        log_priors, states = options.max(axis=0), options.argmax(axis=0)
        earlier = combinations[:, np.arange(ticks) - shifts[states]]
        combinations = np.vstack([earlier, states.astype(np.int8)])
    return log_priors, combinations
