"""The combinations of appliance states that training shows, and the moves between them."""

import numpy as np

from loadveil.appliances import GAP, States
from loadveil.errors import InputError
from loadveil.grid import Ints

MAX_TRANSITIONS = 1 << 15


class SuperStates:
    """Column s of ``combinations`` is super-state s, and ``path`` is each reading's, or ``GAP``.

    Move m leads from ``sources[m]`` to ``targets[m]``. They are in order of source, and ``taken``
    is the move into each reading after the first, or ``GAP``.
    """

    def __init__(self, states: States) -> None:
        known = states[0] != GAP
        changes = np.append(True, (states[:, 1:] != states[:, :-1]).any(axis=0)) & known
        self.combinations, entered = np.unique(states[:, changes], axis=1, return_inverse=True)
        self.size = size = self.combinations.shape[1]
        self.path: Ints = np.where(known, entered.ravel()[np.cumsum(changes) - 1], GAP)
        self.counts = np.bincount(self.path[known])

        paired = known[:-1] & known[1:]
        pairs = (self.path[:-1] * size + self.path[1:])[paired]
        moves, counts = np.unique(pairs, return_counts=True)
        if (needed := max(len(moves), size)) > MAX_TRANSITIONS:
            raise InputError(
                f"sparse-viterbi would need {needed:,} moves between super-states, and its limit "
                f"is {MAX_TRANSITIONS:,}: lower `states`, train on fewer appliances, or use "
                "another `method`"
            )
        self.sources, self.targets = np.divmod(moves, size)
        self.probabilities = counts / np.bincount(self.sources, counts)[self.sources]
        self.taken = np.full(len(paired), GAP)
        self.taken[paired] = np.searchsorted(moves, pairs)
