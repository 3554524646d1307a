"""Features for a second stage: a first stage's log-odds nearby, and steps of an appliance's size.

One reading rarely shows a cycle's quiet phase. Its distance from the phases that the first stage
did find, and whether the meter has returned to its earlier level, often do.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from loadveil.attacks.features.filters import filter_maximum, filter_mean
from loadveil.attacks.features.windows import Column
from loadveil.attacks.learners.trees import Float32s, Int32s
from loadveil.compiling import kernel
from loadveil.grid import Floats, Ints, Mask

_LAGS = (1, 2, 4)
_MIN_STEPS_W = (12.0, 60.0, 400.0)
_LEVEL_TOLERANCE, _LEVEL_TOLERANCE_W = 0.1, 6.0


def compute_context_features(
    watts: Column,
    log_odds: Column,
    other_log_odds: Column,
    levels_w: Floats,
    rows: Ints,
    widths: Sequence[int],
) -> Float32s:
    """Return one row for each feature, and one column for each of ``rows``.

    ``log_odds`` are the appliance's at every reading of ``watts``, and ``other_log_odds`` the
    highest of the other appliances'. ``levels_w`` are its usual powers.
    """
    columns = list(_generate_log_odds_features(log_odds, other_log_odds, rows, widths))
    for direction, indices in ((1, rows), (-1, len(watts) - 1 - rows)):
        history = _History(np.ascontiguousarray(watts[::direction]), indices, 3 * widths[-1])
        columns += history.generate_activation_features(log_odds[::direction] > 0, 2 * widths[0])
        columns += history.generate_step_features(levels_w)
    return np.array(columns, np.float32)


def _generate_log_odds_features(
    log_odds: Column, other_log_odds: Column, rows: Ints, widths: Sequence[int]
) -> Iterator[Column]:
    for lag in (0, *_LAGS, *(-lag for lag in _LAGS)):
        yield log_odds.take(rows + lag, mode="clip")
    probabilities = _compute_probabilities(log_odds)
    for width in widths:
        mean, maximum = filter_mean(probabilities, width), filter_maximum(log_odds, width)
        yield mean[rows]
        for side in (rows - width // 2 - 1, rows + width // 2 + 1):
            yield mean.take(side, mode="clip")
            yield maximum.take(side, mode="clip")
    yield other_log_odds[rows]
    other_probabilities = _compute_probabilities(other_log_odds)
    for width in (widths[1], widths[-1]):
        yield filter_mean(other_probabilities, width)[rows]


def _compute_probabilities(log_odds: Column) -> Column:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


class _History:
    """Features of the last events before each of ``rows``, at most ``reach`` readings away."""

    def __init__(self, watts: Column, rows: Ints, reach: int) -> None:
        self._watts, self._rows, self._reach = watts, rows, reach

    def generate_activation_features(self, is_on: Mask, max_pause: int) -> Iterator[Column]:
        """The last run of ``is_on``, and its cycle: the runs under ``max_pause`` readings apart."""
        last, start = self._find_last(is_on), self._find_last(is_on, 1)
        yield self._rows - last
        yield np.where(self._rows - last < self._reach, last - start, 0)
        yield self._subtract_reading(last, 2)
        for first in (start, self._find_last(is_on, max_pause)):
            yield self._rows - first
            yield self._subtract_reading(first, -2)

    def generate_step_features(self, levels_w: Floats) -> Iterator[Column]:
        """The last rise and fall above each of ``_MIN_STEPS_W``, and of each of ``levels_w``."""
        padded_w = np.pad(self._watts, 1, mode="edge")
        steps_w = self._watts - padded_w[:-2]
        wide_steps_w = padded_w[2:] - padded_w[:-2]  # a switch within a reading is spread over two
        for min_w in _MIN_STEPS_W:
            for is_step in (wide_steps_w > min_w, wide_steps_w < -min_w):
                last = self._find_last(is_step)
                before_w = self._subtract_reading(self._find_last(is_step, 1), -1)
                yield self._rows - last
                yield before_w
                yield before_w - self._subtract_reading(last, 1)
        for level_w in levels_w.tolist():
            tolerance_w = _LEVEL_TOLERANCE_W + _LEVEL_TOLERANCE * level_w
            rise, fall = (
                self._find_last(
                    (np.abs(steps_w - size_w) < tolerance_w)
                    | (np.abs(wide_steps_w - size_w) < tolerance_w)
                )
                for size_w in (level_w, -level_w)
            )
            # Below ``reach`` while a rise is unmatched, and above it once a fall has followed.
            yield np.where(rise > fall, self._rows - rise, 2 * self._reach - (self._rows - fall))
            yield self._rows - rise
            yield self._subtract_reading(rise, -1)

    def _find_last(self, is_event: Mask, min_pause: int = 0) -> Ints:
        """Return the last event that followed ``min_pause`` readings without one."""
        last = np.empty_like(self._rows)
        buffer = np.empty(len(is_event), np.int32)
        _fill_last_events(last, buffer, is_event, self._rows, min_pause, self._reach)
        return last

    def _subtract_reading(self, events: Ints, offset: int) -> Column:
        """Return the power at each row, less that ``offset`` readings after its event."""
        difference_w: Column = self._watts[self._rows] - self._watts.take(
            events + offset, mode="clip"
        )
        return difference_w


@kernel
def _fill_last_events(
    last: Ints, buffer: Int32s, is_event: Mask, rows: Ints, min_pause: int, reach: int
) -> None:
    previous = latest = -reach - min_pause - 1
    for index in range(len(is_event)):
        if is_event[index]:
            latest = index if index - previous > min_pause else latest
            previous = index
        buffer[index] = latest
    for index in range(len(rows)):
        last[index] = max(buffer[rows[index]], rows[index] - reach)
