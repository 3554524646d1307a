"""Write Australia's NEM12: one channel for import, E1, and one for any export, B1."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from typing import Self

import numpy as np

from loadveil.errors import InputError
from loadveil.formats.readers.nem12 import get_market_zone
from loadveil.formats.tables.vocabulary import UNITS
from loadveil.formats.writers.identifiers import Identifiers, mask_identifier
from loadveil.formats.writers.number_format import NumberFormat
from loadveil.formats.writers.template import split_cells
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid
from loadveil.tariff import Tariff
from loadveil.trace import Trace

_STEPS_S = (1800, 900, 300)
_DECIMALS = frozendict(wh=0, kwh=3, mwh=6)


@dataclass(frozen=True)
class Nem12Writer:
    """``clock`` replaces market time. The other fields are an input's layout."""

    identifiers: Identifiers
    clock: str | None = None
    unit: str = "kWh"
    value_format: NumberFormat = field(default_factory=NumberFormat)
    nmi: str = "0" * 10
    serial: str = "0" * 9
    is_export_first: bool = False

    suffixes = (".csv", ".txt", ".dat", ".nem12")

    @classmethod
    def parse(cls, lines: list[str], identifiers: Identifiers, clock: str | None) -> Self | None:
        """Return a writer with the layout of ``lines``, or None if they are not NEM12."""
        for index, line in enumerate(lines):
            if found := re.match(r'"?200"?([,;\t])', line):
                cells = [cell.text for cell in split_cells(line, found[1])] + [""] * 8
                unit, suffix = cells[7], cells[4].upper()
                if unit.lower() in _DECIMALS and suffix.startswith(("E", "B")):
                    days = (day.split(found[1]) for day in lines[index:] if day.startswith("300"))
                    values = (cell for day in days for cell in takewhile(_is_value, day[2:]))
                    value_format = replace(
                        NumberFormat.detect(values, _DECIMALS[unit.lower()]), mark="."
                    )
                    nmi, serial = mask_identifier(cells[1]), mask_identifier(cells[6])
                    return cls(
                        identifiers, clock, unit, value_format, nmi, serial, suffix[0] == "B"
                    )
        return None

    def list_notes(self, meter: Trace, tariff: Tariff | None) -> list[str]:
        market, notes = self._build_grid(meter), []
        if market.step_s != meter.step_s:
            notes.append(f"NEM12 allows 5, 15 or 30 minutes, so the step is {market.step_s // 60}.")
        lead_s = market.get_offset_s(market.start_s) - meter.grid.get_offset_s(market.start_s)
        if meter.zone and abs(lead_s) > HOUR_S:
            notes.append("NEM12 times are Australian market time, which is not this home's clock.")
        return notes

    def _build_grid(self, meter: Trace) -> Grid:
        """Return the whole market days that cover ``meter``, at a step that NEM12 allows."""
        clock = self.clock or get_market_zone(meter.zone)
        step_s = next((step_s for step_s in _STEPS_S if meter.step_s % step_s == 0), _STEPS_S[-1])
        days = replace(meter.grid, zone=clock).with_step(DAY_S)
        if np.ptp(days.local_s - days.epoch_s):
            raise InputError("NEM12 has no clock changes: give a `clock` such as Etc/GMT-10")
        return days.with_step(step_s)

    def format_meter(self, meter: Trace, tariff: Tariff | None) -> str:
        grid = self._build_grid(meter)
        flows = {"E1": meter.mains, "B1": meter.export}
        channels = {
            suffix: watts
            for suffix in sorted(flows, reverse=not self.is_export_first)
            if (watts := flows[suffix]) is not None
        }
        nmi = self.identifiers.meter_number or self.nmi
        serial = self.identifiers.serial_number or self.serial
        if re.search('[,"]', nmi + serial):
            raise InputError(
                "NEM12 allows no comma or quotation mark in `meter_number` or `serial_number`"
            )
        lines = [f"100,NEM12,{grid.end:%Y%m%d%H%M},LOADVEIL,RECIPIENT"]
        for suffix, watts in channels.items():
            channel = f"{''.join(channels)},{suffix},{suffix},N1"
            lines.append(f"200,{nmi},{channel},{serial},{self.unit},{grid.step_s // 60},")
            energy = (
                _redistribute(watts * meter.step_s, meter.grid, grid)
                / UNITS[self.unit.lower()].scale
            )
            lines += self._format_days(self.value_format.round_values(energy), grid)
        return "\n".join([*lines, "900", ""])

    def _format_days(self, values: Floats, grid: Grid) -> Iterator[str]:
        """Yield a 300 record for each day with readings, and 400 records where it lacks some."""
        for index, day in enumerate(values.reshape(-1, DAY_S // grid.step_s)):
            if (is_missing := np.isnan(day)).all():
                continue
            start, end = (
                grid.to_datetime(grid.start_s + (index + days) * DAY_S) for days in (0, 1)
            )
            texts = ",".join(self.value_format.format_values(np.nan_to_num(day)))
            quality = "V" if is_missing.any() else "A"
            yield f"300,{start:%Y%m%d},{texts},{quality},,,{end:%Y%m%d%H%M%S},"
            if is_missing.any():
                for is_null, run in groupby(
                    range(1, len(day) + 1), lambda number: is_missing[number - 1]
                ):
                    numbers = list(run)
                    yield f"400,{numbers[0]},{numbers[-1]},{'N' if is_null else 'A'},,"


def _is_value(cell: str) -> bool:
    return not cell[:1].isalpha()


def _redistribute(energy: Floats, source: Grid, target: Grid) -> Floats:
    """Move ``energy`` to ``target``. Unlike ``regrid``, this never extrapolates over a gap."""
    source_s, target_s = (np.append(grid.epoch_s, grid.end_s) for grid in (source, target))
    moved, measured = (
        np.diff(np.interp(target_s, source_s, np.append(0, np.nancumsum(amounts))))
        for amounts in (energy, ~np.isnan(energy))
    )
    return np.where(measured > 0, moved, np.nan)
