"""The controller protocol: read a chunk of the load, and return target meter levels."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from loadveil.battery.plant import Battery, Plant, restrict_plant
from loadveil.errors import InputError
from loadveil.grid import Grid
from loadveil.store import Arrays
from loadveil.tariff import Tariff
from loadveil.trace import Trace, Watts

type State = Arrays
"""A controller's whole state: named arrays, empty before the first chunk."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive readings, with the battery and tariff that apply to them.

    ``net_w`` is the load less any solar, with NaN for a gap. ``stored_kwh`` is the battery's
    level before the first reading. A chunk may start later than the last one ended.

    ``solar_w`` is the solar output, where it is measured, and ``solar_forecast`` an external
    forecast of it. ``pass_through_w`` bounds a load that is no part of ``net_w`` or of the targets.
    """

    grid: Grid
    net_w: Watts
    stored_kwh: float
    battery: Battery
    tariff: Tariff
    rng: np.random.Generator
    solar_w: Watts | None = None
    solar_forecast: Trace | None = None
    pass_through_w: float = 0.0

    @property
    def plant(self) -> Plant:
        plant: Plant = restrict_plant(
            self.battery.build_plant(self.grid.step_s), self.pass_through_w
        )
        return plant

    def get_solar_w(self, rows: slice = slice(None)) -> Watts:
        """Return the solar output in ``rows``, with 0 where it is unknown."""
        if self.solar_w is None:
            return np.zeros(len(self.net_w[rows]))
        return np.fmax(self.solar_w[rows], 0.0)


@runtime_checkable
class Controller(Protocol):
    def advance(self, state: State, chunk: Chunk) -> Watts:
        """Return the target meter power in W for each reading (positive imports); update ``state``.

        A target may depend only on readings up to its own, and on prices published by then. It must
        not depend on chunk boundaries. ``plant.grant`` gives the stored energy within the chunk.
        Targets in gaps are ignored.
        """
        ...


@runtime_checkable
class Reporting(Protocol):
    """A controller that adds its own figures to the run's summary."""

    def facts(self, state: State) -> dict[str, Any]: ...


def request_targets(controller: Controller, state: State, chunk: Chunk) -> Watts:
    """Advance ``controller``, and check that it returned a level for each reading."""
    target_w = np.array(controller.advance(state, chunk), dtype=np.float64)
    if target_w.shape != chunk.net_w.shape or np.any(np.isnan(target_w) & ~np.isnan(chunk.net_w)):
        raise InputError(
            f"{type(controller).__name__} must return one meter level for each reading"
        )
    return target_w


def get_record(state: State, name: str, fields: np.dtype[np.void]) -> NDArray[np.void]:
    """``state[name]`` as one record of named floats, which start at zero if the fields change."""
    if name not in state or state[name].nbytes != fields.itemsize:
        state[name] = np.zeros(fields.itemsize // 8)
    return state[name].view(fields)


def make_record_dtype(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.float64) for name in names])
