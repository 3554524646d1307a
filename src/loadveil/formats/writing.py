"""Write traces as Parquet or CSV that can be read back with no options."""

import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl

from loadveil.errors import InputError
from loadveil.formats.tables.native_columns import format_column_name
from loadveil.grid import DAY_S, Floats, Grid
from loadveil.outputs import PathLike, write_atomically
from loadveil.trace import Trace, build_frame

_FORMULA_MARKS = ("=", "+", "-", "@")
_COMPRESSION_LEVEL = 1


def check_suffix(path: PathLike) -> None:
    """Reject, before any work is done, an output that ``write`` could not write."""
    if Path(path).suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path}: the output's name must end in .csv or .parquet")


def write(trace: Trace, path: PathLike, extra: Mapping[str, Floats] | None = None) -> None:
    """Write every column of ``trace``, then those of ``extra``."""
    write_columns(trace.grid, _name_columns(trace, extra), path)


def serialize_parquet(trace: Trace, extra: Mapping[str, Floats] | None = None) -> bytes:
    """Return the content of the Parquet file that ``write`` makes."""
    frame = build_frame(trace.grid, _name_columns(trace, extra))
    frame.write_parquet(content := BytesIO(), compression_level=_COMPRESSION_LEVEL)
    return content.getvalue()


def _name_columns(trace: Trace, extra: Mapping[str, Floats] | None) -> dict[str, Floats]:
    columns = {
        format_column_name(name) if name in trace.appliances else name: values
        for name, values in trace.columns.items()
    }
    return columns | dict(extra or {})


def write_columns(grid: Grid, columns: Mapping[str, Floats], path: PathLike) -> None:
    """Write a zoned ``time`` column and ``columns``, one row per interval, a gap left empty."""
    check_suffix(path)
    if "time" in columns:
        raise InputError("a column cannot be called 'time': rename it")
    frame = build_frame(grid, columns)
    with write_atomically(path) as temporary:
        if Path(path).suffix.lower() == ".csv":
            named = [cells.alias(_escape_header(cells.name)) for cells in frame.get_columns()[1:]]
            pl.DataFrame([_format_iso_times(grid), *named]).write_csv(temporary)
        else:
            frame.write_parquet(temporary, compression_level=_COMPRESSION_LEVEL)


def _escape_header(name: str) -> str:
    """A header that stays on its line, and that no spreadsheet takes for a formula."""
    name = re.sub(r"[^\S ]", " ", name).strip()
    return f"'{name}" if name.startswith(_FORMULA_MARKS) else name


def _format_iso_times(grid: Grid) -> pl.Series:
    """ISO 8601 with offsets, or Z for an unknown zone. Each date and time is formatted once."""
    day, second = np.divmod(grid.local_s, DAY_S)
    first = int(day.min()) if grid.count else 0
    dates = pl.int_range(first, day.max(initial=first) + 1, eager=True).cast(pl.Date)
    clock = (pl.int_range(DAY_S, eager=True) * 10**9).cast(pl.Time).dt.to_string("T%H:%M:%S")
    offset_s = grid.local_s - grid.epoch_s
    offsets_s = pl.Series(offset_s).unique().sort()
    offsets = [
        f"{'-' if value_s < 0 else '+'}{abs(value_s) // 3600:02}:{abs(value_s) // 60 % 60:02}"
        for value_s in offsets_s
    ]
    suffixes = pl.Series(offsets if grid.zone not in (None, "UTC") else ["Z"], dtype=pl.String)
    return pl.select(
        time=pl.concat_str(
            dates.cast(pl.String).gather(day - first),
            clock.gather(second),
            suffixes.gather(np.searchsorted(offsets_s.to_numpy(), offset_s)),
        )
    ).to_series()
