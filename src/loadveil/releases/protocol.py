"""The release protocol: take a trace, and return the readings to share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from loadveil.tariff import Tariff
from loadveil.trace import Trace


@dataclass(frozen=True)
class Request:
    """What a method may use besides the trace. ``train`` is a home with appliance columns."""

    rng: np.random.Generator
    tariff: Tariff | None = None
    train: Trace | None = None


@dataclass(frozen=True)
class Rewritten:
    """A method's readings, and what it has to say about them.

    ``facts`` is plain data for the summary, such as the share of readings that found no decoy;
    ``notes`` says the same in sentences. ``model`` is whatever was learned and can be used again.
    """

    meter: Trace
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    model: Any = None


@runtime_checkable
class Release(Protocol):
    """A release method. One that ignores ``Request.train`` sets ``uses_train = False``."""

    def rewrite(self, trace: Trace, request: Request) -> Rewritten:
        """Readings on the trace's grid: no negative or infinite power, and NaN for a gap.

        They have ``export`` if the trace has. Every column but ``mains`` and ``export`` is dropped.
        """
        ...
