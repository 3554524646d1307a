"""The true load and what the meter showed, as two files that ``loadveil audit`` reads."""

import logging
import os
import re
from collections import deque
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from loadveil.grid import DAY_S, Floats, Grid
from loadveil.live.persistence.state_file import rename_to_backup
from loadveil.outputs import check_output

log = logging.getLogger(__name__)
HISTORY_FILES = "load.csv", "meter.csv"
_HEADER = b"time,mains,export\n"
_ROW = re.compile(rb"\d{4}-\d\d-\d\dT[\d:]{8}[+-][\d:]{5},\d+\.\d,\d+\.\d\n")
_MAX_ROW_BYTES = 64
_MAX_PENDING_ROWS = 10_000  # over three months of quarter-hours, held while the disk is full


def is_history(path: Path) -> bool:
    """Recognise a history file by its header and first row, either of which may be truncated."""
    with path.open("rb") as file:
        header, row = file.read(len(_HEADER)), file.readline(_MAX_ROW_BYTES)
    is_truncated = not row.endswith(b"\n") and len(row.rstrip(b"\0")) < _MAX_ROW_BYTES
    return _HEADER.startswith(header.rstrip(b"\0")) and (is_truncated or bool(_ROW.fullmatch(row)))


class HistoryFile:
    """A CSV file that only grows, by whole rows, in order of time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pending: deque[bytes] = deque(maxlen=_MAX_PENDING_ROWS)
        self._size, self._last_s = 0, 0.0
        check_output(path, is_own=is_history)
        if path.exists():
            self._find_end()

    def add(self, start: datetime, import_w: float, export_w: float) -> None:
        """Queue a row. One for a time that is recorded already is dropped."""
        start_s = start.timestamp()
        if start_s < self._last_s - DAY_S:
            self._rotate_file()
        if start_s > self._last_s:
            self._last_s = start_s
            self._pending.append(f"{start.isoformat()},{import_w:.1f},{export_w:.1f}\n".encode())

    def flush(self) -> None:
        """Write the queued rows. After an ``OSError`` they are still queued."""
        if not self._pending:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)
        with self.path.open("rb+", buffering=0) as file:
            self._size = min(self._size, file.seek(0, os.SEEK_END))  # the user may have removed it
            rows = (b"" if self._size else _HEADER) + b"".join(self._pending)
            try:
                file.seek(self._size)
                if file.write(rows) < len(rows):
                    raise OSError(0, "No space left on device")
                self._size += len(rows)
                self._pending.clear()
            finally:
                file.truncate(self._size)

    def read_flows(self, grid: Grid) -> Floats:
        """Return import and export in W for each interval of ``grid``, NaN if unrecorded."""
        flows_w = np.full((2, grid.count), np.nan)
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(max(self._size - _MAX_ROW_BYTES * grid.count, 0))
            for line in file:
                if _ROW.fullmatch(line):
                    time, *watts = line.decode().split(",")
                    offset_s = int(datetime.fromisoformat(time).timestamp()) - grid.start_s
                    if 0 <= (row := offset_s // grid.step_s) < grid.count:
                        flows_w[:, row] = [float(text) for text in watts]
        return flows_w

    def _find_end(self) -> None:
        """Find the last whole row: a power cut may have left part of another after it."""
        with self.path.open("rb") as file:
            tail_offset = file.seek(max(file.seek(0, os.SEEK_END) - 2**16, 0))
            *rows, _ = file.read().split(b"\n")
        self._size = tail_offset + sum(len(row) + 1 for row in rows)
        try:
            self._last_s = datetime.fromisoformat(rows[-1].split(b",")[0].decode()).timestamp()
        except IndexError, ValueError:
            self._last_s = 0.0

    def _rotate_file(self) -> None:
        try:
            backup = rename_to_backup(self.path, "earlier")
        except FileNotFoundError:
            pass
        except OSError:
            return
        else:
            log.warning("the clock has gone back by over a day: the history so far is %s", backup)
        self._pending.clear()
        self._size, self._last_s = 0, 0.0
