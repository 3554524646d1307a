"""All that a decoy tells of a home. ``disclose`` is the only step that sees the readings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from loadveil.errors import InputError
from loadveil.grid import Floats, Ints
from loadveil.releases.decoy.layout import CellLayout
from loadveil.releases.decoy.merging import Extent, iterate_extents
from loadveil.trace import Trace, Watts

# The last bits of a sum depend on the order of its terms, so totals are cut to these digits.
_DIGITS = 8
_FLOWS = {"mains": "import", "export": "export"}


class Cell(NamedTuple):
    """A kept total. ``cost`` is kept too where the price varies within the cell."""

    extent: Extent
    kwh: float
    cost: float | None = None


@dataclass(frozen=True, repr=False)
class Disclosure:
    """The time grid and its division, and each channel's cells. An interval in no cell is empty."""

    layout: CellLayout
    cells: Mapping[str, tuple[Cell, ...]]

    def locate_intervals(self, channel: str) -> Ints:
        """Each interval's index in the channel's cells, or their count if it is in none."""
        return _locate_cells(self.layout, [cell.extent for cell in self.cells[channel]], channel)

    def summary(self) -> dict[str, Any]:
        layout, grid = self.layout, self.layout.grid
        return {
            "keep": layout.keep,
            "start": grid.start.isoformat(),
            "end": grid.end.isoformat(),
            "step_seconds": grid.step_s,
            "zone": grid.zone,
            "channels": list(self.cells),
            "billing_day": None if layout.keep == "daily" else layout.billing_day,
            "tariff": layout.tariff.name if layout.tariff and layout.prices else None,
            "cells": [
                {"channel": channel, "dates": dates, "band": extent.name, "kwh": kwh, "cost": cost}
                for channel, dates, cells in self._iterate_periods()
                for extent, kwh, cost in cells
            ],
        }

    def format_lines(self) -> list[str]:
        """The whole disclosure, to be read by a person."""
        summary = self.summary()
        zone = summary["zone"] or "UTC (for local months and hours, add `tz`)"
        lines = [
            f"Time: {summary['start']} to {summary['end']}, every {summary['step_seconds']} "
            f"s, in {zone}",
            f"Channels: {', '.join(_FLOWS[channel] for channel in self.cells)}",
            *([f"Prices: {summary['tariff']}"] if summary["tariff"] else []),
        ]
        for channel, dates, cells in self._iterate_periods():
            lines += (f"{dates}, {_FLOWS[channel]}{totals}" for totals in _format_totals(cells))
        return [*lines, "Any other time has no readings, and is left empty."]

    def __repr__(self) -> str:
        return "\n".join(self.format_lines())

    def _iterate_periods(self) -> Iterator[tuple[str, str, Iterator[Cell]]]:
        for channel, cells in self.cells.items():
            for periods, members in groupby(cells, lambda cell: cell.extent.periods):
                yield channel, self.layout.format_span(periods), members


def _format_totals(cells: Iterator[Cell]) -> Iterator[str]:
    """A period's totals: on one line, or on one for weekdays and one for weekends."""
    for kind, members in groupby(cells, lambda cell: cell.extent.name.rpartition(": ")[0]):
        totals = (
            f"{kwh:.{_DIGITS}g} kWh {extent.name.rpartition(': ')[2]}"
            + ("" if cost is None else f", worth {cost:.{_DIGITS}g}")
            for extent, kwh, cost in members
        )
        yield f"{kind and ', ' + kind}: {'; '.join(totals)}"


def disclose(trace: Trace, layout: CellLayout) -> Disclosure:
    """Reduce a trace to the measured energy in each cell."""
    flows = {name: watts for name, watts in trace.columns.items() if name in _FLOWS}
    return Disclosure(
        layout, {name: _compute_cells(layout, name, watts) for name, watts in flows.items()}
    )


def _compute_cells(layout: CellLayout, channel: str, watts: Watts) -> tuple[Cell, ...]:
    price = layout.get_price(channel)
    measured = ~np.isnan(watts if price is None else watts + price)
    cell_extents = list(iterate_extents(layout, measured, channel))
    cell = _locate_cells(layout, cell_extents, channel)
    kwh = np.where(measured, watts, 0.0) * layout.grid.kwh_per_w
    if not np.isfinite(kwh.sum()) or kwh.min() < 0:
        raise InputError(f"{channel} has negative or infinite readings: give export its own column")

    def sum_cells(amounts: Floats) -> list[float]:
        sums = np.bincount(cell, amounts, len(cell_extents))[: len(cell_extents)]
        return [float(f"{total:.{_DIGITS}g}") for total in sums]

    if price is None:
        return tuple(map(Cell, cell_extents, sum_cells(kwh), strict=False))
    price = np.nan_to_num(price)
    any_price = np.zeros(len(cell_extents) + 1)
    any_price[cell] = price
    varies = np.bincount(cell[price != any_price[cell]], minlength=len(cell_extents)) > 0
    costs = [cost if varies[index] else None for index, cost in enumerate(sum_cells(kwh * price))]
    return tuple(map(Cell, cell_extents, sum_cells(kwh), costs, strict=False))


def _locate_cells(layout: CellLayout, cell_extents: Sequence[Extent], channel: str) -> Ints:
    table = np.full((layout.period_of_day[-1] + 1, layout.band_count), len(cell_extents))
    for number, extent in enumerate(cell_extents):
        for entry in product(extent.periods, extent.bands):
            table[entry] = number
    cell: Ints = table[layout.period, layout.band]
    if (price := layout.get_price(channel)) is not None:
        cell[np.isnan(price)] = len(cell_extents)
    return cell
