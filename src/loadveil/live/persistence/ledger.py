"""Record each meter interval's energy with and without the battery, and the resulting saving."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from loadveil.grid import DAY_S, Floats, Grid, get_local_day
from loadveil.live.persistence.history import HISTORY_FILES, HistoryFile
from loadveil.tariff import Tariff
from loadveil.trace import Trace

_MIN_COVERAGE = 0.98  # a row must equal what the meter recorded, so a partial interval is a gap
_MONTH_S = 32 * DAY_S


class Ledger:
    """``saving`` is the change in the bill of the history's rows since the service started.

    ``today`` holds the local day and that day's part of the saving. Tiers and minimums make an
    interval's saving depend on its month, so the month's earlier rows are read from the history.
    """

    def __init__(
        self, directory: Path, zone: str, interval_s: int, today: tuple[int, float]
    ) -> None:
        self.load, self.meter = (HistoryFile(directory / name) for name in HISTORY_FILES)
        self.interval = Grid(0, interval_s, 1, zone)
        self.today, self.saving, self.is_priced = today, 0.0, False
        self._seconds = 0
        self._load_ws, self._meter_ws = [0.0, 0.0], [0.0, 0.0]  # import, export
        self._month = replace(self.interval, count=0)
        self._month_w = np.empty((2, 2, 0))  # by file, direction and interval

    def record_power(self, net_w: float, grid_w: float, seconds: int) -> None:
        self._seconds += seconds
        self._load_ws[net_w < 0] += abs(net_w) * seconds
        self._meter_ws[grid_w < 0] += abs(grid_w) * seconds

    def advance_interval(self, now_s: int, tariff: Tariff | None) -> None:
        """Close the current interval, and open the one that contains ``now_s``."""
        ended = self.interval
        self.is_priced = tariff is not None
        if self._seconds >= _MIN_COVERAGE * ended.step_s:
            self._record_interval(tariff)
        self._seconds, self._load_ws, self._meter_ws = 0, [0.0, 0.0], [0.0, 0.0]
        self.interval = Grid(now_s, 1, 1, ended.zone).with_step(ended.step_s)
        if (day := get_local_day(now_s, ended.zone)) != self.today[0]:
            self.today = day, 0.0

    def flush(self) -> None:
        self.load.flush()
        self.meter.flush()

    def _record_interval(self, tariff: Tariff | None) -> None:
        flows_w = (np.array([self._load_ws, self._meter_ws]) / self._seconds).round(1)
        if tariff is not None:
            saving = self._compute_saving(flows_w, tariff)
            self.saving += saving
            self.today = self.today[0], self.today[1] + saving
        for file, (import_w, export_w) in zip((self.load, self.meter), flows_w, strict=True):
            file.add(self.interval.start, import_w, export_w)

    def _compute_saving(self, flows_w: Floats, tariff: Tariff) -> float:
        """Return the month's saving with this interval, minus its saving without it."""
        if not self._month.start_s <= self.interval.start_s < self._month.end_s:
            self._load_month()
        row = (self.interval.start_s - self._month.start_s) // self._month.step_s
        rows = slice(None) if tariff.has_monthly_terms else slice(row, row + 1)
        grid = self._month[rows]
        prices = tariff.forecast(grid, self.interval.start_s)

        def compute_month_saving() -> float:
            load, meter = (Trace(grid, *sides_w[:, rows]) for sides_w in self._month_w)
            return tariff.bill(load, prices) - tariff.bill(meter, prices)

        before = compute_month_saving()
        self._month_w[..., row] = flows_w
        return compute_month_saving() - before

    def _load_month(self) -> None:
        step_s = self.interval.step_s
        margin = math.ceil(_MONTH_S / step_s)
        window = replace(
            self.interval, start_s=self.interval.start_s - margin * step_s, count=2 * margin
        )
        rows = np.flatnonzero(window.month == self.interval.month[0])
        self._month = window[int(rows[0]) : int(rows[-1]) + 1]
        self._month_w = np.array([file.read_flows(self._month) for file in (self.load, self.meter)])
        self._month_w[..., np.isnan(self._month_w).any(axis=(0, 1))] = np.nan
