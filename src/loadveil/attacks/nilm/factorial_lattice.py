"""Exact Viterbi passes over the product of independent Markov chains, without its dense matrix.

Maximising over one chain at a time is exact. So is skipping a dominated state: one from which no
next state is reached with a higher score than from the best state.
On measured homes, most states are dominated.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from loadveil.appliances import Appliance, States
from loadveil.attacks.nilm.viterbi import Scores, StatePath, count_above, max_score
from loadveil.compiling import kernel, subroutine
from loadveil.grid import Floats, Ints, Mask
from loadveil.trace import Watts

METER_NOISE_W = 2.0
_MERGED_STATES = 128
_SCAN_STATES = 128
_SOURCE_COST = 80  # of a source in ``_apply_factors``, relative to a state in ``_apply_chain``


class _FactorialTables(NamedTuple):
    """Log transition matrices, by chain and by factor: a chain, or the last chains merged.

    ``margins[factor, b, s]`` is the least lead over state b at which state s is not dominated by
    it. With over ``max_sources`` undominated states, a pass over every state is faster.
    """

    log_start: Scores
    emissions: Scores
    chain_sizes: Ints
    chains: Scores
    factor_sizes: Ints
    factors: Scores
    margins: Scores
    max_sources: int


class FactorialLattice:
    """The product of independent chains with Gaussian powers.

    Joint states are numbered with the last chain changing fastest, and column s of
    ``combinations`` holds the chains' states in joint state s.
    """

    def __init__(self, chains: Sequence[Appliance]) -> None:
        sizes = np.array([len(chain) for chain in chains])
        self.size = int(sizes.prod())
        strides = self.size // np.cumprod(sizes)
        states = np.arange(self.size) // strides[:, None] % sizes[:, None]
        self.combinations = states.astype(np.int8)
        self.means_w = _sum_over_chains([chain.levels_w for chain in chains])
        self.variances = (
            _sum_over_chains([chain.spreads_w**2 for chain in chains]) + METER_NOISE_W**2
        )
        self.log_start = _sum_over_chains([np.log(chain.shares) for chain in chains])
        transitions = [chain.transitions for chain in chains]
        factors = [np.log(matrix) for matrix in _merge_last_chains(transitions)]
        self._tables = _FactorialTables(
            self.log_start.astype(np.float32),
            np.array([self.means_w, 0.5 / self.variances, np.log(self.variances) / 2], np.float32),
            sizes,
            _stack_matrices([np.log(matrix) for matrix in transitions]),
            np.array([len(factor) for factor in factors]),
            _stack_matrices(factors),
            _stack_matrices([(factor[:, None] - factor).min(axis=2) for factor in factors]),
            self.size * int(np.where(sizes <= 4, 1, sizes).sum()) // _SOURCE_COST,
        )

    def forward(self, mains_w: Watts, steps_w: Watts, scores: Scores) -> None:
        buffers = np.empty((3, self.size), np.float32), np.empty(self.size, np.int64)
        _forward(mains_w, np.isnan(steps_w), scores, *buffers, self._tables)

    def backward(self, steps_w: Watts, scores: Scores, path: StatePath) -> None:
        _backward(np.isnan(steps_w), scores, path, self.combinations, self._tables.chains)


def _sum_over_chains(parts: Sequence[Floats]) -> Floats:
    """Return the sum of one entry from each part, for every joint state."""
    return reduce(lambda sums, part: np.add.outer(sums, part).ravel(), parts)


def _merge_last_chains(transitions: Sequence[Floats]) -> list[Floats]:
    """Return the transition matrices, fastest first. The first is merged to fill SIMD registers."""
    merged, *others = reversed(transitions)
    while others and len(merged) * len(others[0]) <= _MERGED_STATES:
        merged = np.kron(others.pop(0), merged).astype(np.float64)
    return [merged, *others]


def _stack_matrices(matrices: Sequence[Floats]) -> Scores:
    size = max(map(len, matrices))
    return np.array([np.pad(matrix, (0, size - len(matrix))) for matrix in matrices], np.float32)


@kernel
def _forward(
    mains_w: Watts,
    restarts: Mask,
    scores: Scores,
    buffers: Scores,
    sources: Ints,
    tables: _FactorialTables,
) -> None:
    """Fill ``scores``. ``buffers[2]`` caches the margins of ``best``, the best state so far."""
    log_start, emissions, chain_sizes, chains, factor_sizes, factors, margins, max_sources = tables
    size, best = scores.shape[1], -1
    for t in range(len(mains_w)):
        reached, top = log_start, np.float32(0)
        if not restarts[t]:
            row = scores[t]
            top = row[max(best, 0)]
            if best < 0 or count_above(row, 0, size, top):
                best = 0
                for s in range(size):
                    top = max_score(top, row[s])
                while best < size - 1 and row[best] < top:
                    best += 1
                sources[0], buffers[2, best] = best, 0
                _apply_factors(buffers[2], sources[:1], buffers, factor_sizes, margins)
                for s in range(size):
                    buffers[2, s] = buffers[0, s]
            count = _find_sources(row, buffers[2], top, sources, max_sources)
            if count > max_sources:
                _apply_chains(row, buffers, chain_sizes, chains)
            else:
                _apply_factors(row, sources[:count], buffers, factor_sizes, factors)
            reached = buffers[0]
        # Subtract ``top``, so that an outlier does not cost later readings their precision.
        reading_w = np.float32(mains_w[t])
        for s in range(size):
            error_w = reading_w - emissions[0, s]
            scores[t + 1, s] = (
                (reached[s] - top) - error_w * error_w * emissions[1, s] - emissions[2, s]
            )


@subroutine
def _find_sources(row: Scores, margins: Scores, top: np.float32, sources: Ints, limit: int) -> int:
    """List undominated states in ``sources`` and return their count. Stop once past ``limit``."""
    count = 0
    for first in range(0, len(row), _SCAN_STATES):
        end, match_count = min(first + _SCAN_STATES, len(row)), np.int32(0)
        for s in range(np.uint64(first), np.uint64(end)):
            match_count = np.int32(match_count + (row[s] - top >= margins[s]))
        if match_count:
            for s in range(np.uint64(first), np.uint64(end)):
                sources[np.uint64(count)] = s
                count += row[s] - top >= margins[s]
            if count > limit:
                break
    return count


@subroutine
def _apply_factors(
    row: Scores, sources: Ints, buffers: Scores, sizes: Ints, matrices: Scores
) -> None:
    """Set ``buffers[0]`` to the max-plus product of ``row``, at ``sources``, with every matrix.

    ``sources`` are ascending. Each matrix merges blocks of states into longer ones, whose indices
    overwrite ``sources``.
    """
    length, count, before, block = 1, len(sources), row, 0
    for factor in range(len(sizes)):
        size, after, merged = sizes[factor], buffers[(len(sizes) - 1 - factor) % 2], 0
        for index in range(count):
            source = sources[index]
            if not merged or source >= (block + 1) * size:
                block = sources[merged] = source // size
                merged += 1
                for s in range(
                    np.uint64(block * size * length), np.uint64((block + 1) * size * length)
                ):
                    after[s] = -np.inf
            state, start = source - block * size, np.uint64(block * size * length)
            if factor == 0:
                score = before[source]
                for s in range(np.uint64(size)):
                    after[start + s] = max_score(after[start + s], score + matrices[0, state, s])
            else:
                origin = np.uint64(source * length)
                for target in range(size):
                    log_transition, first = (
                        matrices[factor, state, target],
                        start + np.uint64(target * length),
                    )
                    for s in range(np.uint64(length)):
                        after[first + s] = max_score(
                            after[first + s], before[origin + s] + log_transition
                        )
        length, count, before = length * size, merged, after


@subroutine
def _apply_chains(row: Scores, buffers: Scores, sizes: Ints, matrices: Scores) -> None:
    """Set ``buffers[0]`` to the max-plus product of all of ``row`` with every chain's matrix."""
    before = row
    for chain in range(len(sizes)):
        size, after = sizes[chain], buffers[(len(sizes) - 1 - chain) % 2]
        # A constant size lets the compiler unroll the inner loops and vectorise the outer one.
        if size == 2:
            _apply_chain(before, after, matrices[chain], 2)
        elif size == 3:
            _apply_chain(before, after, matrices[chain], 3)
        elif size == 4:
            _apply_chain(before, after, matrices[chain], 4)
        else:
            _apply_chain(before, after, matrices[chain], size)
        before = after


@subroutine(forceinline=True)
def _apply_chain(before: Scores, after: Scores, matrix: Scores, size: int) -> None:
    """Maximise over the slowest chain, and make it the fastest. All chains restore the order."""
    length = len(before) // size
    for s in range(length):
        for target in range(size):
            best = before[s] + matrix[0, target]
            for state in range(1, size):
                best = max_score(
                    best, before[np.uint64(state * length + s)] + matrix[state, target]
                )
            after[np.uint64(size * s + target)] = best


@kernel
def _backward(
    restarts: Mask, scores: Scores, path: StatePath, combinations: States, log_transitions: Scores
) -> None:
    for t in range(len(restarts) - 1, -1, -1):
        row, state = scores[t], path[t + 1]
        chain_count = 0 if restarts[t] else len(combinations)
        # The self-transition is usually best, and no state that scores below it can win.
        best, path[t] = row[state], state
        for c in range(chain_count):
            best += log_transitions[c, combinations[c, state], combinations[c, state]]
        for first in range(0, len(row), _SCAN_STATES):
            end = min(first + _SCAN_STATES, len(row))
            if not count_above(row, first, end, best):
                continue
            for s in range(first, end):
                if row[s] > best:
                    score = row[s]
                    for c in range(chain_count):
                        score += log_transitions[c, combinations[c, s], combinations[c, state]]
                    if score > best:
                        best, path[t] = score, s
