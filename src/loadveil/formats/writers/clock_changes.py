"""Label the intervals around a clock change in the way that the input labels them."""

from typing import NamedTuple

import numpy as np

from loadveil.grid import Grid, Ints, Mask


class RowLabels(NamedTuple):
    """Each row's wall-clock time, and the row to which each interval's energy is added."""

    wall_s: Ints
    row_of_interval: Ints


def label_rows(stamps: Grid, input_wall_s: Ints, is_filled: Mask) -> RowLabels:
    """Return the rows for ``stamps``, given one series of the input, oldest first.

    A spring hour is absent, listed as empty rows, or skipped an hour late. An autumn hour is
    repeated, interleaved, repeated an hour late, or listed once with the energy of both passes.
    """
    wall_s, step_s = stamps.local_s.copy(), stamps.step_s
    position = np.arange(stamps.count, dtype=np.float64)  # intervals that share one share a row
    empty_positions, empty_wall_s = list[float](), list[int]()
    shifts_s = np.diff(wall_s) - step_s
    for index in np.flatnonzero(shifts_s) + 1:
        shift_s = int(shifts_s[index - 1])
        count = abs(shift_s) // step_s
        after = slice(index, index + count)
        listed = np.flatnonzero(input_wall_s == wall_s[index] - max(shift_s, 0))
        if shift_s > 0 and is_filled[listed].any():
            wall_s[after] -= shift_s
        elif shift_s > 0 and len(listed):
            empty_positions += (index - 1 + np.arange(1, count + 1) / (count + 1)).tolist()
            empty_wall_s += range(wall_s[index] - shift_s, wall_s[index], step_s)[:count]
        elif shift_s < 0 and len(listed) == 1:
            if np.count_nonzero(input_wall_s == wall_s[index] - shift_s) > 1:
                wall_s[after] -= shift_s
            else:
                position[after] -= count
        elif shift_s < 0 and len(listed) and listed[1] == listed[0] + 1:
            position[after] -= count - 0.5
    _, first, row = np.unique(
        np.append(position, empty_positions), return_index=True, return_inverse=True
    )
    return RowLabels(
        np.append(wall_s, np.array(empty_wall_s, np.int64))[first], row[: stamps.count]
    )
