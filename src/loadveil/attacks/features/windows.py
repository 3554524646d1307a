"""Sliding-window meter features for each reading."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loadveil.attacks.features.filters import (
    filter_maximum,
    filter_mean,
    filter_minimum,
    remove_peaks,
)
from loadveil.attacks.learners.trees import Features
from loadveil.grid import Grid, Ints
from loadveil.trace import Watts

type Column = NDArray[Any]

ATTENTION = 0
"""The column of the features that holds ``Windows.attention``."""

_CHUNK = 1 << 17
_LAGS = (1, 2, 3, 5, 10)
_WIDTHS = (5, 15, 45, 135)  # readings; a fine trace gets more, each three times the last
_MIN_WINDOW_SPAN_S = 2700
_EDGES_W = (30.0, 400.0, 1500.0)
_JITTER_W = 100.0
_QUIET_W, _BUSY_W = 10.0, 300.0


class Windows:
    """Features of ``meter_w`` on ``grid``, or calendar features alone if it is None.

    ``attention`` is the sampling weight. It grows with the meter's local variation, where
    classifiers make most errors. ``extra`` adds one row of features per reading. ``near_only``
    omits the wide windows, which overfit to individual days when labels are few.
    """

    def __init__(
        self,
        grid: Grid,
        meter_w: Watts | None,
        extra: Features | None = None,
        near_only: bool = False,
    ) -> None:
        self.grid, self._extra = grid, extra
        self._meter_w = None if meter_w is None else _fill_forward(meter_w)
        self.attention: Column = np.full(grid.count, _QUIET_W, dtype=np.float32)
        if self._meter_w is not None:
            moves_w = np.abs(np.diff(self._meter_w, prepend=self._meter_w[:1]))
            self.attention += np.minimum(filter_mean(moves_w, 5), _BUSY_W)
        self.widths = list(_WIDTHS[:2] if near_only else _WIDTHS)
        self._families = (
            (_generate_neighbour_features,)
            if near_only
            else (_generate_neighbour_features, _generate_plateau_features, _generate_edge_features)
        )
        while self.widths[-1] * grid.step_s < _MIN_WINDOW_SPAN_S:
            self.widths.append(3 * self.widths[-1])

    def compute_features(self, rows: Ints) -> Features:
        """One row of features for each of ``rows``, which are in rising order."""
        chunks = np.split(rows, np.flatnonzero(np.diff(rows // _CHUNK)) + 1)
        return np.hstack(
            [np.array(list(self._generate_columns(item)), np.float32) for item in chunks]
        ).T

    def get_meter_w(self, first: int, end: int) -> Column:
        """Return the readings that the features see: those of the meter, with gaps filled."""
        return np.zeros(end - first) if self._meter_w is None else self._meter_w[first:end]

    def _generate_columns(self, rows: Ints) -> Iterator[Column]:
        yield self.attention[rows]
        span = self.grid[rows[0] : rows[-1] + 1]
        yield span.second_of_day[rows - rows[0]]
        yield span.weekday[rows - rows[0]] >= 5
        if self._meter_w is not None:
            margin = 4 * self.widths[-1]
            first = rows[0] - margin
            near_w = self._meter_w.take(np.arange(first, rows[-1] + margin), mode="clip")
            for family in self._families:
                yield from family(near_w, rows - first, self.widths)
        if self._extra is not None:
            yield from self._extra[rows].T


def _fill_forward(meter_w: Watts) -> Column:
    """Forward-fill gaps, so that a gap does not look like a switching event."""
    present = ~np.isnan(meter_w)
    last = np.maximum.accumulate(np.where(present, np.arange(len(meter_w)), present.argmax()))
    return np.nan_to_num(meter_w[last]).astype(np.float32)


def _generate_neighbour_features(watts: Column, rows: Ints, widths: list[int]) -> Iterator[Column]:
    """Differences to near readings, and the range, mean and jitter of windows on either side."""
    here_w = watts[rows]
    yield here_w
    for lag in _LAGS:
        yield here_w - watts[rows - lag]
        yield here_w - watts[rows + lag]
    jitter_w = np.minimum(np.abs(np.diff(watts, prepend=watts[0])), _JITTER_W)
    for width in widths:
        low_w, high_w = filter_minimum(watts, width), filter_maximum(watts, width)
        mean_w, mean_jitter_w = filter_mean(watts, width), filter_mean(jitter_w, width)
        for side in (rows - width // 2, rows + width // 2):
            yield here_w - low_w[side]
            yield high_w[side] - here_w
            yield mean_w[side] - low_w[side]
            yield mean_jitter_w[side]


def _generate_plateau_features(watts: Column, rows: Ints, widths: list[int]) -> Iterator[Column]:
    """The load split by how long it lasts, and the tallest lasting loads before and after.

    A long cycle's quiet phase is known by the heating phases around it.
    """
    spans = [3, *widths, 3 * widths[-1]]
    lasting_w = {span: remove_peaks(watts, span) for span in spans}
    for span, longer in zip(spans, [*spans[1:], None], strict=True):
        yield watts[rows] - lasting_w[span][rows]
        if longer:
            yield lasting_w[span][rows] - lasting_w[longer][rows]
    for span in spans[-6:-3]:
        raised_w = lasting_w[span] - lasting_w[widths[-1]]
        for width in widths[-2:]:
            max_w = filter_maximum(raised_w, width)
            yield max_w[rows - width // 2]
            yield max_w[rows + width // 2]


def _generate_edge_features(watts: Column, rows: Ints, widths: list[int]) -> Iterator[Column]:
    """How far off the last and the next step of each size are, and how tall."""
    reach = 3 * widths[-1]
    rises_w = np.abs(watts[2:] - watts[:-2])  # a switch within a reading is spread over two
    for min_w in _EDGES_W:
        edges = np.r_[-reach, np.flatnonzero(rises_w > min_w) + 1, len(watts) + reach]
        last = edges[np.searchsorted(edges, rows, side="right") - 1]
        following = edges[np.searchsorted(edges, rows)]
        for edge, end in ((last, 1), (following, 2)):
            distance = np.minimum(np.abs(edge - rows), reach)
            height_w = watts.take(edge + end, mode="clip") - watts.take(edge + end - 3, mode="clip")
            yield distance
            yield np.where(distance < reach, height_w, 0)
