"""Read options, which resolve what a file leaves ambiguous."""

import functools
import zoneinfo
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from loadveil.errors import InputError
from loadveil.formats.tables.vocabulary import UNITS
from loadveil.grid import load_time_zone
from loadveil.outputs import PathLike, parse_path
from loadveil.settings import Settings


@functools.cache
def _index_zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}


def normalise_zone_name(name: str) -> str:
    """The IANA spelling of a zone typed in any letter case."""
    name = name.strip().replace(" ", "_")
    # A file system that ignores case would open europe/london, which Polars then refuses.
    if name != name.title():
        name = _index_zones().get(name.lower(), name)
    try:
        load_time_zone(name)
    except InputError:
        if name.lower() not in _index_zones():
            raise
        load_time_zone(name := _index_zones()[name.lower()])
    return name


class ReadOptions(Settings):
    """Each is needed only where the file is ambiguous, and the reader then asks for it by name."""

    tz: str | None = None
    """The home's time zone, such as Europe/London."""
    unit: str | None = None
    """The readings' unit: W, kW, Wh, kWh or MWh."""
    column: tuple[str, ...] = ()
    """The column or sensor that holds the import, by name or number. Repeat it to add several."""
    export_column: tuple[str, ...] = ()
    """The column or sensor that holds the export. Repeat it to add several."""
    values: Literal["interval", "counter"] | None = None
    """Whether each energy value is the use in one interval or a running total."""
    stamps: Literal["start", "end"] | None = None
    """Which end of its interval a time marks."""
    positive: Literal["import", "export"] | None = None
    """The direction of the positive values, in a series that has negative ones."""
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark."""
    clock: str | None = None
    """The zone that the times are written in, such as UTC, if it is not the home's."""
    meter: str | None = None
    """Which of several meters to read: its identifier, or 1 for the first."""
    step: int | None = Field(None, ge=1, le=3600)
    """Read at this step in seconds, instead of the file's own."""
    from_date: date | None = Field(None, alias="from")
    """The first day to read, such as 2025-01-31, on the home's clock."""
    to_date: date | None = Field(None, alias="to")
    """The last day to read, which is included."""
    also: tuple[Path, ...] = ()
    """A further file of the same home. Repeat it for each."""
    export_file: tuple[Path, ...] = ()
    """A file whose readings are this home's export, where that is a separate download."""

    reader: Any = None
    """A reader of your own, as module:Class, to try before the built-in ones."""

    @field_validator("tz", "clock")
    @classmethod
    def _validate_zone(cls, name: str | None) -> str | None:
        return None if name is None else normalise_zone_name(name)

    @field_validator("unit")
    @classmethod
    def _validate_unit(cls, name: str | None) -> str | None:
        if name is None:
            return None
        if (unit := UNITS.get(name.strip().lower())) is None:
            raise ValueError("must be W, kW, Wh, kWh or MWh")
        return unit.name

    @field_validator("column", "export_column", "also", "export_file", mode="before")
    @classmethod
    def _wrap_single_value(cls, given: object) -> object:
        return (given,) if isinstance(given, str | Path) else given

    @field_validator("from_date", "to_date", mode="before")
    @classmethod
    def _parse_date(cls, given: object) -> object:
        try:
            return date.fromisoformat(given) if isinstance(given, str) else given
        except ValueError:
            raise ValueError("must be a date with the year first, such as 2025-01-31") from None

    @model_validator(mode="after")
    def _validate_date_range(self) -> Self:
        if self.from_date and self.to_date and self.from_date > self.to_date:
            raise ValueError(
                f"the first day, {self.from_date}, is after the last, {self.to_date}: swap them"
            )
        return self

    def list_inputs(self, *sources: PathLike | None) -> list[Path]:
        """Every file that reading ``sources`` opens, for ``outputs.check_output``."""
        given = [parse_path(path) for path in (*sources, *self.also, *self.export_file) if path]
        return [*given, *(file for path in given if path.is_dir() for file in path.iterdir())]

    def keep_shared_options(self) -> ReadOptions:
        """The options for a command's second file: only the zone and reader carry over."""
        return ReadOptions(tz=self.tz, reader=self.reader)
