"""The battery's columns from ``hide`` with details, which are no part of a trace."""

from pathlib import Path

import numpy as np
import polars as pl

from loadveil.grid import Floats, Grid
from loadveil.outputs import PathLike, parse_path


def read_stored_kwh(path: PathLike, grid: Grid) -> Floats | None:
    """The level after each interval of ``grid``, or None if this is not such a file."""
    return _read_column(path, grid, pl.col("stored_kwh").last())


def read_battery_w(path: PathLike, grid: Grid) -> Floats | None:
    """The mean discharge in each interval of ``grid``, or None if this is not such a file."""
    return _read_column(path, grid, pl.col("battery").mean())


def _read_column(path: PathLike, grid: Grid, aggregate: pl.Expr) -> Floats | None:
    if (suffix := Path(path).suffix.lower()) not in (".parquet", ".csv"):
        return None
    scan = pl.scan_csv if suffix == ".csv" else pl.scan_parquet
    columns = pl.col(*{"stored_kwh", aggregate.meta.output_name()}).cast(pl.Float64)
    try:
        rows = scan(parse_path(path), glob=False).select("time", columns).drop_nulls().collect()
        time = rows["time"]
        time = time.str.to_datetime(time_zone="UTC") if time.dtype == pl.String else time
        rows = rows.with_columns(row=(time.dt.epoch("s") - grid.start_s) // grid.step_s)
    except pl.exceptions.PolarsError:
        return None
    inside = rows.filter(pl.col("row").is_between(0, grid.count - 1))
    row, values = inside.group_by("row").agg(aggregate)
    column = np.full(grid.count, np.nan)
    column[row.to_numpy()] = values.to_numpy()
    return column
