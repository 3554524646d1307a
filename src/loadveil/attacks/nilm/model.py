"""The disaggregator protocol and its training settings."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol, Self, runtime_checkable

import numpy as np
from pydantic import Field

from loadveil.appliances import (
    DEFAULT_STATES,
    GAP,
    MAX_STATES,
    Appliance,
    States,
    restore_appliances,
)
from loadveil.errors import InputError
from loadveil.settings import Settings
from loadveil.store import Arrays, is_index_array, require_valid
from loadveil.trace import Trace, Watts


class Training(Settings):
    """How a disaggregator learns."""

    states: int = Field(DEFAULT_STATES, ge=2, le=MAX_STATES)
    """The most states an appliance may have, off included."""
    published: bool = False
    """Run sparse-viterbi as published: from the last two readings, and all off for a new one."""
    bin_w: float = Field(1.0, gt=0, alias="bin")
    """With published, the watts to which readings are rounded before they are counted."""


class Disaggregator(Protocol):
    """A trained attack. Its class is called with the labelled trace and a ``Training``."""

    def estimate(self, meter: Trace) -> Mapping[str, Watts]:
        """Each appliance's power on the meter's grid, with a gap wherever the mains has one."""


@runtime_checkable
class Serializable(Protocol):
    """A disaggregator that can be saved and loaded."""

    def serialize(self) -> Arrays:
        """Return the trained model as named arrays."""

    @classmethod
    def restore(cls, names: Sequence[str], arrays: Arrays) -> Self:
        """Rebuild the model of the appliances ``names`` from the result of ``serialize``."""


class Decoder(ABC):
    """A disaggregator that gives every appliance one of its states at every reading."""

    appliances: tuple[Appliance, ...]

    @abstractmethod
    def decode(self, mains_w: Watts) -> States:
        """One row of states for each appliance, with ``GAP`` where the mains is missing."""

    def estimate(self, meter: Trace) -> dict[str, Watts]:
        rows = zip(self.appliances, self.decode(meter.mains), strict=True)
        return {appliance.name: appliance.get_levels_w(states) for appliance, states in rows}

    @classmethod
    def _restore_appliances(cls, names: Sequence[str], arrays: Arrays) -> Self:
        """Return an untrained instance that has only its ``appliances``."""
        decoder = cls.__new__(cls)
        decoder.appliances = restore_chains(names, arrays)
        return decoder

    def _check_table(self, table: States, column_count: int) -> States:
        """Return a restored ``table`` of states, which has a row for each appliance."""
        require_valid(table.shape == (len(self.appliances), column_count))
        rows = zip(self.appliances, table, strict=True)
        require_valid(*(is_index_array(row, len(appliance), GAP) for appliance, row in rows))
        return table


def restore_chains(names: Sequence[str], arrays: Arrays) -> tuple[Appliance, ...]:
    """Return the saved appliances, after checking that their arrays have matching shapes."""
    chains = restore_appliances(names, arrays)
    for chain in chains:
        size = chain.levels_w.size
        require_valid(
            0 < size <= MAX_STATES,
            chain.levels_w.shape == chain.spreads_w.shape == chain.shares.shape == (size,),
            chain.transitions.shape == (size, size),
        )
    return chains


def compute_true_states(labelled: Trace, appliances: Sequence[Appliance]) -> tuple[States, Watts]:
    """Each appliance's true states, and what their levels leave of the mains.

    A reading that lacks the mains or any appliance is a gap in both.
    """
    states = np.stack([item.classify_states(labelled.appliances[item.name]) for item in appliances])
    remainder_w = labelled.mains.copy()
    for appliance, row in zip(appliances, states, strict=True):
        remainder_w -= appliance.get_levels_w(row)
    missing = np.isnan(remainder_w)
    if missing.all():
        raise InputError(
            "the training data has no reading with the mains and every appliance: "
            "remove the columns that do not overlap, or use `method=boosted`"
        )
    states[:, missing] = GAP
    return states, remainder_w
