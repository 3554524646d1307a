"""A home's readings on a regular grid."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
lazy import polars as pl

from loadveil.errors import InputError
from loadveil.grid import DAY_S, Floats, Grid, Mask, format_days, load_time_zone, regrid

type Watts = Floats
"""Mean power over each interval, with NaN for a gap."""

CHANNELS = ("mains", "export", "solar", "occupied", "unresolved_mains", "unresolved_export")
_CAR = re.compile(
    r"(car|ev|evse|electric (car|vehicle)|e ?auto|wallbox|zappi|laadpaal|elbil)"
    r"( ?(charger|charging|charge point))?( ?\d)?"
)
RESERVED_NAMES = ("time", *CHANNELS, "battery", "stored_kwh")
"""Column names that never stand for an appliance."""


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """Immutable readings, one per interval of ``grid``, in watts with NaN for a gap.

    ``mains`` is import from the grid and ``export`` the flow back; a meter can count both within
    one interval. ``occupied`` is the share of the interval in which someone was at home. The
    arrays are not copied, so do not write to them afterwards.

    ``unresolved_mains`` and ``unresolved_export`` hold metered energy whose timing is unknown, such
    as a counter's advance between two readings days apart, as mean power over that span. ``mains``
    has a gap there, so no computation can mistake the span for a constant load.
    """

    grid: Grid
    mains: Watts
    export: Watts | None = None
    solar: Watts | None = None
    occupied: Floats | None = None
    appliances: Mapping[str, Watts] = field(default_factory=dict)
    unresolved_mains: Watts | None = None
    unresolved_export: Watts | None = None

    def __post_init__(self) -> None:
        load_time_zone(self.grid.zone)
        if self.grid.step_s < 1:
            raise InputError("the step must be at least 1 second")
        if clash := [name for name in self.appliances if name in RESERVED_NAMES]:
            raise InputError(f"an appliance cannot be called {clash[0]!r}: rename it")
        for name in CHANNELS:
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, self._freeze_column(name, values))
        frozen = {name: self._freeze_column(name, watts) for name, watts in self.appliances.items()}
        object.__setattr__(self, "appliances", frozen)

    def _freeze_column(self, name: str, values: Floats) -> Floats:
        view = np.ascontiguousarray(values, dtype=np.float64).view()
        if view.shape != (self.grid.count,):
            raise InputError(f"{name} has {view.size} readings for {self.grid.count} intervals")
        view.flags.writeable = False
        return view

    @classmethod
    def of(cls, mains: Watts, start: datetime, step_s: int) -> Trace:
        """Mains readings from ``start``, whose ``ZoneInfo`` is taken as the home's zone."""
        if start.tzinfo is None:
            raise InputError("start has no time zone: give it tzinfo=ZoneInfo(...)")
        zone = getattr(start.tzinfo, "key", None)
        return cls(Grid(int(start.timestamp()), step_s, len(mains), zone), mains)

    def __len__(self) -> int:
        return self.grid.count

    def __getitem__(self, rows: slice) -> Trace:
        return self.map_columns(self.grid[rows], lambda values: values[rows])

    def __repr__(self) -> str:
        return (
            f"Trace({format_days(self.grid.days)} of {self.step_s} s readings from "
            f"{self.start.isoformat()}, {self.import_kwh:.1f} kWh, "
            f"columns: {', '.join(self.columns)})"
        )

    @property
    def start(self) -> datetime:
        return self.grid.start

    @property
    def step_s(self) -> int:
        return self.grid.step_s

    @property
    def zone(self) -> str | None:
        return self.grid.zone

    @property
    def present(self) -> Mask:
        """Where the import was measured."""
        return ~np.isnan(self.mains)

    @property
    def measured_days(self) -> float:
        """The measured time, gaps left out."""
        return int(np.count_nonzero(self.present)) * self.step_s / DAY_S

    @property
    def is_constant(self) -> bool:
        """Whether the net flow is the same in every measured interval."""
        net_w = self.net_w
        return bool(np.fmin.reduce(net_w) == np.fmax.reduce(net_w))

    @property
    def import_kwh(self) -> float:
        """Total import, unresolved energy included."""
        return self._sum_kwh(self.mains, self.unresolved_mains)

    @property
    def export_kwh(self) -> float:
        """Total export, unresolved energy included."""
        return self._sum_kwh(self.export, self.unresolved_export)

    @property
    def unresolved_kwh(self) -> float:
        """The import whose timing is unknown."""
        return self._sum_kwh(self.unresolved_mains)

    def _sum_kwh(self, *columns: Watts | None) -> float:
        return sum((self.grid.sum_kwh(watts) for watts in columns if watts is not None), 0.0)

    def fill_unresolved(self, selected: Mask) -> Trace:
        """Move the ``selected`` intervals' unresolved energy into ``mains`` and ``export``."""
        changes: dict[str, Any] = {}
        for name in ("mains", "export"):
            watts, unresolved_w = getattr(self, name), getattr(self, f"unresolved_{name}")
            if watts is not None and unresolved_w is not None:
                changes[name] = np.where(selected & np.isnan(watts), unresolved_w, watts)
                changes[f"unresolved_{name}"] = np.where(selected, np.nan, unresolved_w)
        return replace(self, **changes)

    @property
    def net_w(self) -> Watts:
        """Import less export. Where only the export is missing, the import stands alone."""
        return self.mains if self.export is None else self.mains - np.nan_to_num(self.export)

    @property
    def columns(self) -> dict[str, Floats]:
        """Every array that the trace holds, by name."""
        channels = {name: getattr(self, name) for name in CHANNELS}
        held = {name: values for name, values in channels.items() if values is not None}
        return held | dict(self.appliances)

    def unlabelled(self) -> Trace:
        """Only what a meter shows: the import, and any export."""
        return Trace(self.grid, self.mains, self.export)

    def find_pass_through(self, names: Iterable[str] | None = None) -> tuple[str, ...]:
        """Return the appliance columns called ``names``, or by default any car's charger."""
        if names is None:
            return tuple(name for name in self.appliances if _CAR.fullmatch(_normalise(name)))
        known = {_normalise(name): name for name in self.appliances} | {"none": ""}
        names = [names] if isinstance(names, str) else list(names)
        if unknown := [name for name in names if _normalise(name) not in known]:
            raise InputError(
                f"`pass_through` names {unknown[0]!r}, which is not an appliance column: "
                f"choose from {', '.join([*self.appliances, 'none'])}"
            )
        return tuple(dict.fromkeys(filter(None, (known[_normalise(name)] for name in names))))

    def sum_appliances_w(self, names: Iterable[str]) -> Watts:
        """Return the total power of those appliances, with 0 for a gap."""
        return sum((np.fmax(self.appliances[name], 0.0) for name in names), np.zeros(len(self)))

    def require_readings(self) -> None:
        if np.count_nonzero(self.present) < 2:
            raise InputError("there are fewer than two readings: give at least an hour of data")

    def metered(self, net_w: Watts) -> Trace:
        """What this home's meter would show for another net flow, and nothing else."""
        export = None if self.export is None else np.maximum(-net_w, 0.0) + 0.0  # never -0.0
        return Trace(self.grid, np.maximum(net_w, 0.0), export)

    def map_columns(self, grid: Grid, change: Callable[[Floats], Floats]) -> Trace:
        """The trace on ``grid`` whose every column is ``change`` of this one's."""
        changed = {name: change(values) for name, values in self.columns.items()}
        channels = {name: changed.pop(name) for name in CHANNELS if name in changed}
        return Trace(grid, appliances=changed, **channels)

    def on(self, grid: Grid) -> Trace:
        """The same energy on another grid, by the rules of ``grid.regrid``."""
        if grid == self.grid:
            return self
        return self.map_columns(grid, lambda values: regrid(values, self.grid, grid))

    def resample(self, step_s: int) -> Trace:
        """The same energy at another step, aligned to the local clock."""
        if step_s < 1:
            raise InputError("the step must be at least 1 second")
        return self.on(self.grid.with_step(step_s))

    def to_frame(self) -> pl.DataFrame:
        """A Polars frame with a zoned ``time`` column, and null for a gap."""
        return build_frame(self.grid, self.columns)


def _normalise(name: str) -> str:
    return " ".join(re.split(r"[\W_]+", name.lower())).strip()


def build_frame(grid: Grid, columns: Mapping[str, Floats]) -> pl.DataFrame:
    """``columns`` after a zoned ``time`` column, with null for a gap."""
    time = pl.Series("time", grid.epoch_s * 1_000_000).cast(pl.Datetime("us", "UTC"))
    values = [pl.Series(name, data, nan_to_null=True) for name, data in columns.items()]
    return pl.DataFrame([time.dt.convert_time_zone(grid.zone or "UTC"), *values])
