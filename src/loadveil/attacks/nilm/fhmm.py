"""An exact factorial hidden Markov model (Ghahramani and Jordan 1997)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from loadveil.appliances import GAP, States, learn_appliances, serialize_appliances
from loadveil.attacks.nilm.factorial_lattice import METER_NOISE_W, FactorialLattice
from loadveil.attacks.nilm.model import Decoder, Training, compute_true_states, restore_chains
from loadveil.attacks.nilm.residual import fit_remainder_chain
from loadveil.attacks.nilm.viterbi import find_best_path
from loadveil.errors import InputError
from loadveil.store import Arrays, require_valid
from loadveil.trace import Trace, Watts

MAX_JOINT_STATES = 1 << 16
_TARGET_JOINT_STATES = 1 << 12  # above this, the remainder gets fewer states
_REMAINDER_STATES = range(4, 9)
_DRIFT_W = 80.0


class FactorialHmm(Decoder):
    """One Markov chain for each appliance and one for the remainder, whose powers add up."""

    def __init__(self, labelled: Trace, training: Training = Training()) -> None:
        self.appliances = learn_appliances(labelled, training.states)
        _, remainder_w = compute_true_states(labelled, self.appliances)
        for appliance in self.appliances:  # each chain carries its own spread about its levels
            watts = labelled.appliances[appliance.name]
            remainder_w -= watts - appliance.get_levels_w(appliance.classify_states(watts))
        sizes = [len(appliance) for appliance in self.appliances]
        min_count, max_count = _REMAINDER_STATES[0], _REMAINDER_STATES[-1]
        if (std_w := float(np.nanstd(remainder_w))) < METER_NOISE_W:
            min_count = max_count = 1
        _check_state_count(sizes, min_count)
        state_count = min(max(_TARGET_JOINT_STATES // math.prod(sizes), min_count), max_count)
        chain = fit_remainder_chain(remainder_w, state_count)
        # With narrow states, a small drift in the remainder would be attributed to an appliance.
        self._remainder = replace(
            chain, spreads_w=np.hypot(chain.spreads_w, min(std_w / 2, _DRIFT_W))
        )
        self.lattice = FactorialLattice([*self.appliances, self._remainder])

    def decode(self, mains_w: Watts) -> States:
        table = np.pad(self.lattice.combinations[:-1], ((0, 0), (0, 1)), constant_values=GAP)
        return table.take(find_best_path(self.lattice, mains_w), axis=1)

    def serialize(self) -> Arrays:
        return serialize_appliances([*self.appliances, self._remainder])

    @classmethod
    def restore(cls, names: Sequence[str], arrays: Arrays) -> Self:
        decoder, chains = cls.__new__(cls), restore_chains([*names, "remainder"], arrays)
        require_valid(math.prod(map(len, chains)) <= MAX_JOINT_STATES)
        decoder.appliances, decoder._remainder = chains[:-1], chains[-1]
        decoder.lattice = FactorialLattice(chains)
        return decoder


def _check_state_count(sizes: list[int], remainder_states: int) -> None:
    def count_joint_states(limit: int) -> int:
        return remainder_states * math.prod(min(size, limit) for size in sizes)

    if count_joint_states(max(sizes)) > MAX_JOINT_STATES:
        fitting = [
            limit for limit in range(2, max(sizes)) if count_joint_states(limit) <= MAX_JOINT_STATES
        ]
        hint = f"use `states={fitting[-1]}`" if fitting else "train on fewer appliances"
        raise InputError(
            f"fhmm would need {count_joint_states(max(sizes)):,} joint states for "
            f"{len(sizes)} appliances, and its limit is {MAX_JOINT_STATES:,}: {hint}, or use "
            "another `method`"
        )
