"""Appliance power-state models, shared by the decoders, MEC and the obfuscator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from loadveil import store
from loadveil.clustering import find_cluster_centres
from loadveil.errors import InputError
from loadveil.grid import Floats, Ints
from loadveil.outputs import PathLike
from loadveil.trace import Trace, Watts

type States = NDArray[np.int8]
"""State numbers: 0 is off, higher states draw more, and ``GAP`` marks a missing reading."""

GAP = -1
ON_W = 10.0
"""An appliance is on from this power up, as is usual in the literature."""

DEFAULT_STATES = 4
MAX_STATES = 32

_ELBOW_THRESHOLD = 0.003
_KIND = "set of appliances"
_ARRAYS = ("levels_w", "spreads_w", "shares", "transitions")


@dataclass(frozen=True, eq=False, repr=False)
class Appliance:
    """Power states in ascending order. State 0 is off, and its level is the standby power.

    ``shares`` is the fraction of time in each state, and ``transitions[a, b]`` the probability that
    state b follows state a. Both are smoothed, so that nothing unseen in training is impossible.
    """

    name: str
    levels_w: Floats
    spreads_w: Floats
    shares: Floats
    transitions: Floats

    @classmethod
    def learn(cls, name: str, watts: Watts, max_states: int = DEFAULT_STATES) -> Self:
        """Cluster the on-readings by k-means, with k by the elbow rule (Desai et al. 2019)."""
        if not 2 <= max_states <= MAX_STATES:
            raise InputError(f"`states` must be from 2 to {MAX_STATES}, off included")
        if np.isnan(watts).all():
            raise InputError(f"{name} has no readings to learn from: remove that column")
        on_levels_w = find_cluster_centres(watts[watts >= ON_W], max_states - 1, _ELBOW_THRESHOLD)
        return cls.from_states(name, watts, _find_nearest_states(watts, on_levels_w))

    @classmethod
    def from_states(cls, name: str, watts: Watts, states: States) -> Self:
        """Estimate the model from readings with known ``states``."""
        count = int(states.max()) + 1
        known = states != GAP
        known_states, known_w = states[known], watts[known]
        counts = np.bincount(known_states, minlength=count)
        levels_w = np.bincount(known_states, known_w, count) / np.maximum(counts, 1)
        variances = np.bincount(
            known_states, (known_w - levels_w[known_states]) ** 2, count
        ) / np.maximum(counts, 1)
        pairs = (states[:-1].astype(np.int64) * count + states[1:])[known[:-1] & known[1:]]
        transitions = np.bincount(pairs, minlength=count**2).reshape(count, count) + 1 / count
        shares = (counts + 1 / count) / (len(known_states) + 1)
        return cls(
            name,
            levels_w,
            np.sqrt(variances),
            shares,
            transitions / transitions.sum(1, keepdims=True),
        )

    def __len__(self) -> int:
        return len(self.levels_w)

    def __repr__(self) -> str:
        levels = ", ".join(f"{level_w:.0f}" for level_w in self.levels_w)
        return f"Appliance({self.name!r}: {levels} W, on {1 - self.shares[0]:.1%} of the time)"

    def classify_states(self, watts: Watts) -> States:
        """Each reading's state: off below ``ON_W``, or else the nearest of the other levels."""
        return _find_nearest_states(watts, self.levels_w[1:])

    def get_levels_w(self, states: States | Ints) -> Watts:
        """Each state's level, with NaN for ``GAP``."""
        return np.append(self.levels_w, np.nan)[states]


def get_appliance_columns(trace: Trace) -> dict[str, Watts]:
    """Return the appliance columns that have readings. Raise ``InputError`` if there are none."""
    columns = {name: watts for name, watts in trace.appliances.items() if not np.isnan(watts).all()}
    if not columns:
        raise InputError(
            "the training data has no appliance readings: give a file with mains and one column "
            "of watts for each appliance"
        )
    return columns


def learn_appliances(trace: Trace, max_states: int = DEFAULT_STATES) -> tuple[Appliance, ...]:
    """One model for each appliance column that has readings, in the trace's order."""
    columns = get_appliance_columns(trace)
    return tuple(Appliance.learn(name, watts, max_states) for name, watts in columns.items())


def serialize_appliances(appliances: Sequence[Appliance]) -> store.Arrays:
    return {
        f"{index}.{field}": getattr(appliance, field)
        for index, appliance in enumerate(appliances)
        for field in _ARRAYS
    }


def restore_appliances(names: Sequence[str], arrays: store.Arrays) -> tuple[Appliance, ...]:
    return tuple(
        Appliance(name, *(arrays[f"{index}.{field}"] for field in _ARRAYS))
        for index, name in enumerate(names)
    )


def save_appliances(appliances: Sequence[Appliance], path: PathLike) -> None:
    names = [appliance.name for appliance in appliances]
    store.save_arrays(path, _KIND, {"names": names}, serialize_appliances(appliances))


def load_appliances(path: PathLike) -> tuple[Appliance, ...]:
    fields, arrays = store.load_arrays(path, _KIND)
    return restore_appliances(fields["names"], arrays)


def _find_nearest_states(watts: Watts, on_levels_w: Floats) -> States:
    states = np.zeros(len(watts), dtype=np.int8)
    if len(on_levels_w):
        for edge_w in (ON_W, *(on_levels_w[:-1] + on_levels_w[1:]) / 2):
            states += watts >= edge_w
    states[np.isnan(watts)] = GAP
    return states
