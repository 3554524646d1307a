"""One appliance's two stages of boosted trees, and the blocks of readings that they run on.

The first stage scores every reading. The second decides only the candidates, the readings near one
that the first found plausible, so it can use more features, and it trains on the hard examples.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from loadveil.appliances import ON_W
from loadveil.attacks.detector import Detector
from loadveil.attacks.features.context import compute_context_features
from loadveil.attacks.features.filters import filter_maximum
from loadveil.attacks.features.windows import Column, Windows
from loadveil.attacks.learners.trees import Features, TreeEnsemble, select_rows
from loadveil.grid import Floats, Ints, Mask
from loadveil.store import Arrays, add_prefix, require_valid, select_prefix
from loadveil.trace import Watts

_BLOCK_ROWS = 1 << 15
_MIN_LOG_ODDS = -4.0
_MAX_MAGNITUDE = 12.0  # of the log-odds; it also stands in for a constant detector's


@dataclass(frozen=True)
class ReadingBlock:
    """The first stage's ``features`` at ``rows``, of which only those in ``owned`` are decided.

    The others are a margin on both sides, which gives the second stage its context.
    """

    windows: Windows
    rows: Ints
    owned: slice
    features: Features

    @staticmethod
    def list_spans(rows: Ints) -> list[slice]:
        return [slice(first, first + _BLOCK_ROWS) for first in range(0, len(rows), _BLOCK_ROWS)]

    @classmethod
    def from_span(cls, windows: Windows, rows: Ints, span: slice) -> Self:
        margin, owned_rows = 4 * windows.widths[-1], rows[span]
        first, end = np.searchsorted(rows, [owned_rows[0] - margin, owned_rows[-1] + margin])
        owned = slice(span.start - first, span.start - first + len(owned_rows))
        return cls(windows, rows[first:end], owned, windows.compute_features(rows[first:end]))

    def expand_log_odds(self, log_odds: Floats) -> Column:
        """Return ``log_odds`` at every reading from the first row to the last, by holding each."""
        clipped = log_odds.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE).astype(np.float32)
        return np.repeat(clipped, np.diff(self.rows, append=self.rows[-1] + 1))

    def find_candidates(self, log_odds: Column) -> Ints:
        """Return the indices into ``rows`` that are near a reading with plausible ``log_odds``."""
        is_near = filter_maximum(log_odds > _MIN_LOG_ODDS, self.windows.widths[1])
        return np.flatnonzero(is_near[self.rows[self.owned] - self.rows[0]]) + int(self.owned.start)

    def compute_second_features(
        self, log_odds: list[Column], appliance: int, levels_w: Floats, indices: Ints
    ) -> Features:
        """Return the first stage's features and the context, given every appliance's log-odds."""
        own, others = log_odds[appliance], log_odds[:appliance] + log_odds[appliance + 1 :]
        context = compute_context_features(
            self.windows.get_meter_w(self.rows[0], self.rows[-1] + 1),
            own,
            np.max(others, axis=0) if others else np.zeros_like(own),
            levels_w,
            self.rows[indices] - self.rows[0],
            self.windows.widths,
        )
        return np.vstack([select_rows(self.features, indices).T, context]).T


@dataclass(frozen=True)
class ApplianceCascade:
    """Whether one appliance is on, and if so what it draws.

    ``second`` is None where it did no better than ``first`` on held-out days.
    """

    first: Detector
    power: TreeEnsemble
    standby_w: float
    levels_w: Floats
    second: Detector | None = None

    def estimate(self, block: ReadingBlock, log_odds: list[Column], appliance: int) -> Watts:
        """Return the power at the rows that ``block`` owns."""
        is_on: Mask = log_odds[appliance][block.rows - block.rows[0]] > self.first.threshold
        if self.second is not None and len(
            candidates := block.find_candidates(log_odds[appliance])
        ):
            features = block.compute_second_features(log_odds, appliance, self.levels_w, candidates)
            is_on[candidates] = self.second.detect(features)
        watts, on = np.full(len(is_on), self.standby_w), np.flatnonzero(is_on)
        watts[on] = np.maximum(self.power.predict(select_rows(block.features, on)), ON_W)
        return watts[block.owned]

    def serialize(self) -> Arrays:
        arrays: Arrays = {"standby_w": np.array(self.standby_w), "levels_w": self.levels_w}
        for name, part in (("first", self.first), ("power", self.power), ("second", self.second)):
            arrays |= {} if part is None else add_prefix(name, part.serialize())
        return arrays

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        require_valid(arrays["levels_w"].ndim == 1)
        second = select_prefix("second", arrays)
        return cls(
            Detector.restore(select_prefix("first", arrays)),
            TreeEnsemble.restore(select_prefix("power", arrays)),
            float(arrays["standby_w"]),
            arrays["levels_w"],
            Detector.restore(second) if second else None,
        )
