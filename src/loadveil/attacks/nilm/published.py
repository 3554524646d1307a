"""Sparse Viterbi as Makonin et al. published it: exact counts, two readings, and no path."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from loadveil.appliances import GAP
from loadveil.attacks.nilm.superstates import SuperStates
from loadveil.attacks.nilm.viterbi import StatePath
from loadveil.compiling import kernel
from loadveil.grid import Floats, Ints
from loadveil.store import Arrays, is_index_array, require_valid
from loadveil.trace import Watts

NO_ANSWER = -2
"""No super-state explains the last two readings."""

_CACHE_ROWS = 8191  # a prime, so that the pairs spread over every row


@dataclass(frozen=True, eq=False)
class PublishedDecoder:
    """How often each super-state showed each reading, rounded to ``bin_w``.

    Emissions are sparse rows by bin, and moves sparse rows by source. One more bin, which is
    empty, takes new readings.
    """

    bin_w: float
    bins: Floats
    start: Floats
    emit_starts: Ints
    emitters: Ints
    emit_probabilities: Floats
    move_starts: Ints
    targets: Ints
    move_probabilities: Floats

    @classmethod
    def learn(cls, model: SuperStates, mains_w: Watts, bin_w: float) -> Self:
        known = model.path != GAP
        bins, indices = np.unique(np.rint(mains_w[known] / bin_w), return_inverse=True)
        pairs, counts = np.unique(indices * model.size + model.path[known], return_counts=True)
        indices, emitters = np.divmod(pairs, model.size)
        return cls(
            bin_w,
            bins,
            model.counts / model.counts.sum(),
            np.searchsorted(indices, np.arange(len(bins) + 2)),
            emitters,
            counts / model.counts[emitters],
            np.searchsorted(model.sources, np.arange(model.size + 1)),
            model.targets,
            model.probabilities,
        )

    def serialize(self) -> Arrays:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        tables = [arrays[field.name] for field in fields(cls)[1:]]
        decoder = cls(float(arrays["bin_w"]), *tables)
        require_valid(decoder.bin_w > 0, decoder.bins.size, *(table.ndim == 1 for table in tables))
        rows = (decoder._emits, len(decoder.bins) + 1), (decoder._moves, decoder.size)
        for (starts, states, probabilities), row_count in rows:
            require_valid(
                len(starts) == row_count + 1 and len(states) == len(probabilities),
                is_index_array(starts, len(states) + 1),
                is_index_array(states, decoder.size),
            )
        return decoder

    @property
    def size(self) -> int:
        return len(self.start)

    @property
    def _emits(self) -> tuple[Ints, Ints, Floats]:
        return self.emit_starts, self.emitters, self.emit_probabilities

    @property
    def _moves(self) -> tuple[Ints, Ints, Floats]:
        return self.move_starts, self.targets, self.move_probabilities

    def decode(self, mains_w: Watts) -> StatePath:
        """Each reading's super-state, ``NO_ANSWER`` or ``GAP``."""
        rounded = np.rint(mains_w / self.bin_w)
        bins = np.searchsorted(self.bins, rounded)
        bins[self.bins.take(bins, mode="clip") != rounded] = len(self.bins)
        bins[np.isnan(mains_w)] = GAP
        path = np.where(bins == GAP, GAP, NO_ANSWER).astype(np.int32)
        cache = np.full((_CACHE_ROWS, 2), -1)
        _decode(bins, path, cache, self.start, np.zeros(self.size), self._emits, self._moves)
        return path


@kernel
def _decode(
    bins: Ints,
    path: StatePath,
    cache: Ints,
    start: Floats,
    emitting: Floats,
    emits: tuple[Ints, Ints, Floats],
    moves: tuple[Ints, Ints, Floats],
) -> None:
    """A state depends only on a pair of bins, so ``cache`` holds recent pairs and their states."""
    emit_starts, emitters, emit_probabilities = emits
    move_starts, targets, move_probabilities = moves
    for t in range(len(bins)):
        now = bins[t]
        if now == GAP:
            continue
        before = bins[t - 1] if t > 0 and bins[t - 1] != GAP else now
        pair = before * len(emit_starts) + now
        slot = pair % _CACHE_ROWS
        if cache[slot, 0] == pair:
            path[t] = cache[slot, 1]
            continue
        for e in range(emit_starts[now], emit_starts[now + 1]):
            emitting[emitters[e]] = emit_probabilities[e]
        best = 0.0
        for e in range(emit_starts[before], emit_starts[before + 1]):
            source = emitters[e]
            prior = start[source] * emit_probabilities[e]
            for m in range(move_starts[source], move_starts[source + 1]):
                probability = prior * move_probabilities[m] * emitting[targets[m]]
                if probability > best:
                    best, path[t] = probability, targets[m]
        for e in range(emit_starts[now], emit_starts[now + 1]):
            emitting[emitters[e]] = 0.0
        cache[slot, 0], cache[slot, 1] = pair, path[t]
