"""The settings that every fleet command shares."""

from typing import Any

from pydantic import Field

from loadveil.settings import Settings


class FleetOptions(Settings):
    """Where the work runs, and how a table is split into homes."""

    workers: int | None = Field(None, ge=1, le=4096)
    """Processes to start on this machine. By default, one for each core."""
    scheduler: Any = None
    """The address of a running Dask scheduler, to use instead. In Python, also a Client."""
    home_column: str | None = None
    """The Parquet column that names the home, if that is ambiguous."""
