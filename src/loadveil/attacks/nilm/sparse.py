"""Sparse Viterbi on a super-state hidden Markov model (Makonin et al. 2016).

A super-state is one combination of every appliance's states. Only the combinations and the
transitions (moves) in the training data are kept, so the model grows with the data, and not with
the product of the appliances' state counts. ``Training.published`` turns off these departures:

- The whole path is decoded, and not the last two readings.
- Emissions are smoothed, and any move is possible, so that noise is not scored as privacy.
- Each move also emits the step in the mains, which an unmetered load that stays on does not blur.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from loadveil.appliances import (
    GAP,
    States,
    learn_appliances,
    serialize_appliances,
)
from loadveil.attacks.nilm.model import Decoder, Training, compute_true_states
from loadveil.attacks.nilm.published import PublishedDecoder
from loadveil.attacks.nilm.residual import (
    compress_power,
    compute_kernel,
    compute_log_density,
    expand_power,
)
from loadveil.attacks.nilm.superstates import SuperStates
from loadveil.attacks.nilm.viterbi import Scores, StatePath, count_above, find_best_path, max_score
from loadveil.compiling import kernel
from loadveil.grid import Floats, Ints
from loadveil.store import Arrays, is_index_array, require_valid
from loadveil.trace import Trace, Watts

type Indices = NDArray[np.uint32]

_CELL = 0.04
_PRIOR_READINGS = 5.0
# Neighbouring readings are correlated, so their log-likelihoods are down-weighted.
_LEVEL_WEIGHT = 0.1
_STEP_WEIGHT = 0.5
_LOG_IMPOSSIBLE = -1e30


class _KernelTables(NamedTuple):
    """A lattice in single precision, with self-transitions apart and other moves by target.

    ``departures`` lists the moves by source, and ``log_best_moves`` has each source's likeliest.
    """

    log_start: Scores
    log_levels: Scores
    log_stays: Scores
    log_moves: Scores
    sources: Indices
    targets: Indices
    first_arrival: Ints
    departures: Indices
    first_departure: Indices
    log_best_moves: Scores
    log_jump: np.float32


class SparseViterbi(Decoder):
    """The super-states that best explain the readings and the steps between them."""

    def __init__(self, labelled: Trace, training: Training = Training()) -> None:
        self.appliances = learn_appliances(labelled, training.states)
        model = SuperStates(compute_true_states(labelled, self.appliances)[0])
        self.search: PublishedDecoder | SparseLattice
        if training.published:
            self.search = PublishedDecoder.learn(model, labelled.mains, training.bin_w)
        else:
            rows = zip(self.appliances, model.combinations, strict=True)
            totals_w = np.sum([appliance.get_levels_w(row) for appliance, row in rows], axis=0)
            self.search = SparseLattice.learn(model, labelled.mains, totals_w)
        # Two more columns, counted from the end: all off for ``NO_ANSWER``, and ``GAP``.
        self._table = np.pad(model.combinations, ((0, 0), (0, 2)))
        self._table[:, GAP] = GAP

    def decode(self, mains_w: Watts) -> States:
        return self._table.take(self.search.decode(mains_w), axis=1)

    def serialize(self) -> Arrays:
        return (
            serialize_appliances(self.appliances) | self.search.serialize() | {"table": self._table}
        )

    @classmethod
    def restore(cls, names: Sequence[str], arrays: Arrays) -> Self:
        decoder = cls._restore_appliances(names, arrays)
        decoder.search = (PublishedDecoder if "bin_w" in arrays else SparseLattice).restore(arrays)
        decoder._table = decoder._check_table(arrays["table"], decoder.search.size + 2)
        return decoder


@dataclass(frozen=True, eq=False)
class SparseLattice:
    """Super-states that emit readings, and moves that emit steps.

    ``log_levels`` has a column for each super-state and ``log_moves`` one for each move. Both have
    a row for each cell of watts, with zero in the middle. Besides the moves that were seen, any
    state can jump to any other.
    """

    log_start: Floats
    log_levels: Floats
    sources: Indices
    targets: Indices
    log_moves: Floats

    @classmethod
    def learn(cls, model: SuperStates, mains_w: Watts, totals_w: Watts) -> Self:
        levels = _compute_log_ratios(mains_w, model.path, totals_w)
        rises_w = totals_w[model.targets] - totals_w[model.sources]
        steps = _compute_log_ratios(np.diff(mains_w), model.taken, rises_w)
        return cls(
            np.log(model.counts / model.counts.sum()),
            _LEVEL_WEIGHT * levels,
            model.sources.astype(np.uint32),
            model.targets.astype(np.uint32),
            _STEP_WEIGHT * steps + np.log(model.probabilities),
        )

    def serialize(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        lattice = cls(*(arrays[field.name] for field in fields(cls)))
        require_valid(
            lattice.log_levels.size and len(lattice.log_moves),
            lattice.log_levels.shape[1:] == lattice.log_start.shape == (lattice.size,),
            lattice.log_moves.shape[1:]
            == lattice.sources.shape
            == lattice.targets.shape
            == (lattice.sources.size,),
            is_index_array(lattice.sources, lattice.size),
            is_index_array(lattice.targets, lattice.size),
        )
        return lattice

    @property
    def size(self) -> int:
        return len(self.log_start)

    @property
    def log_jump(self) -> float:
        """A jump is as rare as the rarest super-state, and lands anywhere."""
        return float(self.log_start.min() - np.log(self.size))

    def decode(self, mains_w: Watts) -> StatePath:
        return find_best_path(self, mains_w)

    def forward(self, mains_w: Watts, steps_w: Watts, scores: Scores) -> None:
        levels = quantise_power(mains_w, len(self.log_levels))
        _forward(levels, quantise_power(steps_w, len(self.log_moves)), scores, self._tables)

    def backward(self, steps_w: Watts, scores: Scores, path: StatePath) -> None:
        _backward(quantise_power(steps_w, len(self.log_moves)), scores, path, self._tables)

    @cached_property
    def _tables(self) -> _KernelTables:
        order = np.argsort(self.targets, kind="stable")
        targets, sources = self.targets[order], self.sources[order].astype(np.uint32)
        log_moves, is_stay = self.log_moves[:, order].astype(np.float32), sources == targets
        log_stays = np.full((len(log_moves), self.size), _LOG_IMPOSSIBLE, np.float32)
        log_stays[:, targets[is_stay]] = log_moves[:, is_stay]
        sources, targets, log_moves = sources[~is_stay], targets[~is_stay], log_moves[:, ~is_stay]
        departures, states = np.argsort(sources, kind="stable"), np.arange(self.size + 1)
        log_best_moves = np.full_like(log_stays, _LOG_IMPOSSIBLE)
        np.maximum.at(log_best_moves.T, sources, log_moves.T)
        return _KernelTables(
            self.log_start.astype(np.float32),
            self.log_levels.astype(np.float32),
            log_stays,
            np.ascontiguousarray(log_moves),
            sources,
            targets.astype(np.uint32),
            np.searchsorted(targets, states),
            departures.astype(np.uint32),
            np.searchsorted(sources[departures], states).astype(np.uint32),
            log_best_moves,
            np.float32(self.log_jump),
        )


def quantise_power(watts: Watts, count: int) -> Ints:
    """The nearest of ``count`` cells, which widen away from zero in the middle, or ``GAP``."""
    nearest = np.clip(compress_power(watts.astype(np.float32)) / _CELL + count / 2, 0, count - 1)
    return np.fmax(nearest, GAP).astype(np.int64)


def _compute_log_ratios(watts: Watts, labels: Ints, shifts_w: Watts) -> Floats:
    """Return log P(cell | label) / P(cell), with a row per cell and a column per label.

    Each label has a smoothed histogram. Its prior is the remainder's histogram, shifted by the
    label's entry in ``shifts_w``.
    """
    watts, labels = watts[labels != GAP], labels[labels != GAP]
    if not len(watts):
        return np.zeros((1, len(shifts_w)))
    reach = int(compress_power(np.abs(watts).max()) / _CELL) + 2
    offsets = np.arange(-reach, reach + 1.0)
    centres_w = expand_power(offsets * _CELL)
    prior = np.exp(compute_log_density(watts - shifts_w[labels], centres_w[:, None] - shifts_w))
    prior *= np.gradient(centres_w)[:, None]
    smoothing = compute_kernel(offsets[:, None] - offsets)
    counts = np.bincount(
        quantise_power(watts, len(offsets)) * len(shifts_w) + labels, minlength=prior.size
    )
    probabilities = smoothing / smoothing.sum(axis=0) @ counts.reshape(prior.shape)
    probabilities += prior * (_PRIOR_READINGS / prior.sum(axis=0))
    overall = probabilities.sum(axis=1, keepdims=True) / probabilities.sum()
    log_ratios: Floats = np.log(probabilities / probabilities.sum(axis=0) / overall)
    return log_ratios


@kernel
def _forward(levels: Ints, steps: Ints, scores: Scores, tables: _KernelTables) -> None:
    log_start, log_levels, log_stays, log_moves, _, targets = tables[:6]
    departures, first_departure, log_best_moves, log_jump = tables[7:]
    size = scores.shape[1]
    for t in range(len(levels)):
        level, step = np.uint64(levels[t]), np.uint64(steps[t])
        if steps[t] == GAP:
            for s in range(size):
                scores[t + 1, s] = log_start[s] + log_levels[level, s]
            continue
        top = scores[t, 0]
        for s in range(size):
            top = max_score(top, scores[t, s])
        for s in range(size):
            scores[t + 1, s] = max_score(top + log_jump, scores[t, s] + log_stays[step, s])
        for s in range(size):
            if scores[t, s] + log_best_moves[step, s] > top + log_jump:  # or a jump beats each move
                for index in range(first_departure[s], first_departure[s + 1]):
                    m = departures[index]
                    score = scores[t, s] + log_moves[step, m]
                    scores[t + 1, targets[m]] = max_score(scores[t + 1, targets[m]], score)
        for s in range(size):
            scores[t + 1, s] += log_levels[level, s] - top


@kernel
def _backward(steps: Ints, scores: Scores, path: StatePath, tables: _KernelTables) -> None:
    log_stays, log_moves, sources, _, first_arrival = tables[2:7]
    for t in range(len(steps) - 1, -1, -1):
        state = path[t] = path[t + 1]
        best = np.float32(_LOG_IMPOSSIBLE)
        if steps[t] != GAP:
            best = scores[t, state] + log_stays[steps[t], state]
            for m in range(first_arrival[state], first_arrival[state + 1]):
                score = scores[t, sources[m]] + log_moves[steps[t], m]
                if score > best:
                    best, path[t] = score, sources[m]
        best -= tables.log_jump
        if count_above(scores[t], 0, scores.shape[1], best):
            path[t] = scores[t].argmax()
