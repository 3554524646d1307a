"""Exact Viterbi decoding of any number of readings in bounded memory."""

from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from llvmlite import ir
from numba import float32
from numba.extending import intrinsic
from numpy.typing import NDArray

from loadveil.appliances import GAP
from loadveil.compiling import subroutine
from loadveil.parallel import get_thread_count, map_threaded
from loadveil.progress import track_progress
from loadveil.trace import Watts

type StatePath = NDArray[np.int32]
type Scores = NDArray[np.float32]
"""Log probabilities relative to the best. Single precision doubles the width of a vector."""

_TABLE_BYTES = 8 << 20
_CHECKPOINT_BYTES = 64 << 20
_MIN_ROWS = 128
_MIN_BLOCKS_PER_THREAD = 4


class Lattice(Protocol):
    """A hidden Markov model's two Viterbi passes over a block of readings without gaps.

    Row 0 of ``scores`` belongs to the reading before the block, and row t + 1 to reading t.
    ``steps_w`` is each reading's change from the one before. It is NaN after a gap, where the model
    restarts.
    """

    @property
    def size(self) -> int:
        """The number of states."""

    def forward(self, mains_w: Watts, steps_w: Watts, scores: Scores) -> None:
        """From row 0, fill in the log probability of the best path that ends in each state."""

    def backward(self, steps_w: Watts, scores: Scores, path: StatePath) -> None:
        """From the last entry of ``path``, fill in the others: one for each row of ``scores``."""


def find_best_path(lattice: Lattice, mains_w: Watts, rows: int | None = None) -> StatePath:
    """The likeliest state at each reading, restarting after each gap, and ``GAP`` within one.

    At most ``rows`` readings' scores are held at a time by each thread.
    """
    present = ~np.isnan(mains_w)
    readings_w, steps_w = mains_w[present], np.diff(mains_w, prepend=np.nan)[present]
    path = np.full(len(mains_w), GAP, dtype=np.int32)
    if len(steps_w):
        rows = rows or max(_TABLE_BYTES // (4 * lattice.size), _MIN_ROWS)
        part_count = min(get_thread_count(), 1 + len(steps_w) // (_MIN_BLOCKS_PER_THREAD * rows))
        parts = _split_at_restarts(steps_w, part_count)

        def decode_part(part: slice) -> StatePath:
            label = f"Decoding part {parts.index(part) + 1} of {len(parts)}"
            search = _BlockViterbi(lattice, readings_w[part], steps_w[part], rows, label)
            search.solve(0, part.stop - part.start, np.zeros(lattice.size, np.float32), None)
            return search.path[1:]

        path[present] = np.concatenate(map_threaded(decode_part, parts))
    return path


def _split_at_restarts(steps_w: Watts, count: int) -> list[slice]:
    """Return at most ``count`` independent parts, as near equal in length as the gaps allow."""
    bounds = np.append(np.flatnonzero(np.isnan(steps_w)), len(steps_w))
    ideal_bounds = np.linspace(0, len(steps_w), count + 1)
    nearest = {int(bounds[np.abs(bounds - ideal).argmin()]) for ideal in ideal_bounds}
    return [slice(first, end) for first, end in pairwise(sorted(nearest))]


def _define_max_score(_context: Any, _first: Any, _second: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        single = ir.FloatType()
        signature = ir.FunctionType(single, [single, single])
        function = builder.module.declare_intrinsic("llvm.maxnum", [single], signature)
        return builder.call(function, arguments, fastmath=("nnan", "nsz"))

    return float32(float32, float32), generate_code


# The built-in ``max`` compiles to scalar reductions and masked stores, which take twice as long.
max_score: Any = intrinsic(_define_max_score)


@subroutine(forceinline=True)
def count_above(scores: Scores, first: int, end: int, threshold: np.float32) -> int:
    """Count ``scores[first:end]`` above ``threshold``. A count has no branch, so it vectorises."""
    count = np.int32(0)
    for index in range(first, end):
        count = np.int32(count + (scores[np.uint32(index)] > threshold))
    return int(count)


class _BlockViterbi:
    """Viterbi in blocks. ``path[t]`` and a checkpoint at t belong to the reading before t.

    Each block is decoded on the way forward, with a short lookahead. On the way
    back, a block whose last state proves wrong is decoded again from its checkpoint.
    """

    def __init__(
        self, lattice: Lattice, mains_w: Watts, steps_w: Watts, rows: int, label: str
    ) -> None:
        self.lattice, self.mains_w, self.steps_w, self.label = lattice, mains_w, steps_w, label
        self.lookahead = min(rows // 8, 256)
        self.block_rows = rows - self.lookahead
        self.max_blocks = max(min(_CHECKPOINT_BYTES // (4 * lattice.size), rows**2), 2)
        self.scores = np.empty((min(rows, len(mains_w)) + 1, lattice.size), np.float32)
        self.path = np.empty(len(mains_w) + 1, dtype=np.int32)

    def solve(self, first: int, end: int, before: Scores, last: int | None) -> None:
        """Fill ``path[first : end + 1]``, ending in state ``last`` or else in the best one."""
        if end - first > self.block_rows * self.max_blocks:
            # Too many checkpoints to hold: reach the middle without any, and solve each half.
            middle, reached = (first + end) // 2, before
            for start in range(first, middle, self.block_rows):
                reached = self._forward(start, min(start + self.block_rows, middle), reached)[
                    -1
                ].copy()
            self.solve(middle, end, reached, last)
            self.solve(first, middle, before, int(self.path[middle]))
            return
        blocks = []
        for start in track_progress(range(first, end, self.block_rows), self.label):
            stop = min(start + self.block_rows, end)
            scores = self._decode(start, min(stop + self.lookahead, end), before, None)
            blocks.append((start, stop, before, self.path[start], self.path[stop]))
            before = scores[stop - start].copy()
        for start, stop, before, first_state, last_state in reversed(blocks):
            if last is not None and last != last_state:
                self._decode(start, stop, before, last)
            else:
                self.path[start], self.path[stop] = first_state, last_state
            last = int(self.path[start])

    def _forward(self, start: int, stop: int, before: Scores) -> Scores:
        scores = self.scores[: stop - start + 1]
        scores[0] = before
        self.lattice.forward(self.mains_w[start:stop], self.steps_w[start:stop], scores)
        return scores

    def _decode(self, start: int, stop: int, before: Scores, last: int | None) -> Scores:
        scores = self._forward(start, stop, before)
        self.path[stop] = scores[-1].argmax() if last is None else last
        self.lattice.backward(self.steps_w[start:stop], scores, self.path[start : stop + 1])
        return scores
