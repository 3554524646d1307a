"""Tables of dynamic prices: those of the known ``markets``, or any times and prices."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from loadveil.errors import InputError
from loadveil.formats import limits
from loadveil.formats.documents import load_json
from loadveil.formats.layouts import Layout
from loadveil.formats.normalisation.spans import Spans, convert_to_spans
from loadveil.formats.options import ReadOptions
from loadveil.formats.readers.channels import Block, Channel, ReadContext
from loadveil.formats.sources import open_source
from loadveil.formats.tables import table as tables
from loadveil.formats.tables.column_roles import find_direction
from loadveil.formats.tables.loading import TABLE_SUFFIXES, list_table_loaders
from loadveil.formats.tables.numbers import parse_numbers
from loadveil.formats.tables.row_groups import select_timed_rows
from loadveil.formats.tables.vocabulary import WATT, normalise_words
from loadveil.formats.tariffs import markets
from loadveil.formats.tariffs.octopus import parse_unit_rates
from loadveil.formats.tariffs.price_units import PriceUnit, find_money_unit, parse_heading_unit
from loadveil.formats.timestamps import time_zones
from loadveil.formats.timestamps.intervals import ALL, find_timing
from loadveil.grid import HOUR_S, Floats, Ints
from loadveil.tariff import PriceSeries

_PRICE = re.compile(r"pric|preis|prix|prijs|prec|prezz|pris|hinta|cena|\brate|tarif|value|\bbuy")
_EXPORT = re.compile(r"export|sell|feed|outgoing|einspeis|terug")
_OCTOPUS_VALUE = re.compile(r"value (inc|exc) vat")
_AREA = re.compile(r"(price ?)?area|region( ?id)?|bidding zone")


def read_prices(
    path: Path,
    zone: str | None,
    payment_method: str | None = None,
    area: str | None = None,
    currency: str | None = None,
) -> PriceSeries:
    """Read a file of prices. The last three arguments select one of several series in it.

    With ``currency`` None, a file in two currencies gives its euros. An empty one asks instead.
    """
    context = ReadContext(str(path), ReadOptions())
    source = open_source(path, (*TABLE_SUFFIXES, ".xml"), limits.MAX_TARIFF_BYTES)
    if source.members:
        raise context.make_error("it holds several files: give the one with the prices")
    if path.suffix.lower() == ".json":
        document = load_json(path)
        if not isinstance(document, dict) or "results" in document:
            return parse_unit_rates(document, path, payment_method)
        table = markets.convert_json(document, context)
    elif source.head.lstrip().startswith("<"):
        table = markets.convert_entsoe_xml(source.text, context)
    else:
        table = list_table_loaders(source, context)[0]()
    if payment_method is not None:
        raise context.make_error("payment_method applies only to Octopus's JSON")
    table, layout = markets.translate_table(table)
    return _build_price_series(_select_rows(table, area, context), layout, path, zone, currency)


def _select_rows(
    table: tables.CellTable, area: str | None, context: ReadContext
) -> tables.CellTable:
    """Keep one area's rows, and those of the day-ahead auction, which is ENTSO-E's sequence 1."""
    is_kept, areas = np.ones(len(table), bool), list[str]()
    for heading, cells in zip(table.header, table.columns, strict=True):
        name, labels = normalise_words(heading), cells.cast(pl.String).fill_null("")
        if name == "sequence" and labels.n_unique() <= 4:
            is_kept &= ~labels.str.contains(r"[2-9]").to_numpy()
        elif _AREA.fullmatch(name):
            labels = labels.str.strip_chars().str.to_uppercase().str.strip_prefix("BZN|")
            areas = sorted(set(labels) - {""})
            if area is not None:
                is_kept &= (labels == area.upper().removeprefix("BZN|")).to_numpy()
    if not is_kept.any() or (len(areas) > 1 if area is None else not areas):
        raise context.make_error(
            f"its areas are {', '.join(areas[:20]) or 'not named'}: select one that has day-ahead "
            f'prices in a TOML tariff, with prices = "FILE" and area = "..."'
        )
    return table if is_kept.all() else table.take(np.flatnonzero(is_kept))


def _build_price_series(
    table: tables.CellTable, layout: Layout, path: Path, zone: str | None, currency: str | None
) -> PriceSeries:
    context = ReadContext(str(path), ReadOptions(tz=layout.zone or zone))
    timing = find_timing(table, layout, context)
    columns = _find_price_columns(table, timing.row_times.columns, currency, context)
    table, _ = select_timed_rows(table, timing.row_times, columns, context)
    units = [_find_unit(table.header[column], context) for column in columns]
    prices = [
        _parse_prices(table, column, unit, context)
        for column, unit in zip(columns, units, strict=True)
    ]
    filled = ~np.isnan(prices[0])
    timing = timing.resolve_clock_changes(filled)
    times = timing.locate_series(ALL, filled)
    _check_unique_prices(times.time_s, prices[0][times.rows], context)
    channels = [Channel("appliance", values[times.rows], WATT) for values in prices]
    block = Block(times.time_s, channels, times.length_s, times.at_end)
    edges_s, (buy, *sell) = _build_edges(convert_to_spans(block, context)[0], timing.clock)
    is_retail = layout in markets.RETAIL_LAYOUTS
    name = path.name if is_retail else f"{path.name} (wholesale: no network charges or tax)"
    sell_prices = sell[0] if sell else np.zeros(len(buy))
    return PriceSeries(edges_s, buy, sell_prices, name=name, currency=units[0].currency)


def _check_unique_prices(time_s: Ints, prices: Floats, context: ReadContext) -> None:
    order = np.argsort(time_s, kind="stable")
    if ((np.diff(time_s[order]) == 0) & (np.abs(np.diff(prices[order])) > 0)).any():
        raise context.make_error(
            "it has different prices for the same time: keep the rows of one tariff, region "
            "and payment method"
        )


def _find_unit(heading: str, context: ReadContext) -> PriceUnit:
    try:
        return parse_heading_unit(
            "p/kWh" if _OCTOPUS_VALUE.fullmatch(normalise_words(heading)) else heading
        )
    except InputError as error:
        raise context.make_error(str(error)) from None


def _find_price_columns(
    table: tables.CellTable, times: frozenset[int], currency: str | None, context: ReadContext
) -> list[int]:
    """The column of import prices, and any of export prices."""
    numeric = [
        index
        for index in range(len(table.header))
        if index not in times and table.is_numeric(index)
    ]
    names = {index: normalise_words(table.header[index]) for index in numeric}
    priced = [
        index for index in numeric if _PRICE.search(names[index]) or _EXPORT.search(names[index])
    ]
    priced = priced or [index for index in numeric if not find_direction(names[index])]
    priced = [index for index in priced if not re.search(r"\bexcl?\b", names[index])] or priced
    export_columns = [index for index in priced if _EXPORT.search(names[index])]
    import_columns = [index for index in priced if index not in export_columns]
    if len(import_columns) > 1:
        import_columns = _select_currency(table, import_columns, currency, context)
    if len(import_columns) != 1 or len(export_columns) > 1:
        found = ", ".join(repr(table.header[index]) for index in priced[:6]) or "none"
        raise context.make_error(
            f"it needs one column of prices, and at most one for export; found {found}"
        )
    return import_columns + export_columns


def _select_currency(
    table: tables.CellTable, columns: list[int], currency: str | None, context: ReadContext
) -> list[int]:
    """Return the ``columns`` in ``currency``, if they are in several."""
    symbols = {column: _find_unit(table.header[column], context).currency for column in columns}
    if len(set(symbols.values())) == 1 or not all(symbols.values()):
        return columns
    unit = find_money_unit("EUR" if currency is None else currency) or PriceUnit()
    if selected := [column for column in columns if symbols[column] == unit.currency]:
        return selected
    choices = " or ".join(f'"{symbol.strip()}"' for symbol in dict.fromkeys(symbols.values()))
    raise context.make_error(f"which currency? Set currency = {choices} in a TOML tariff")


def _parse_prices(
    table: tables.CellTable, column: int, unit: PriceUnit, context: ReadContext
) -> Floats:
    prices = parse_numbers(table.columns[column], table.lines, context)[0]
    heading = table.header[column]
    if np.isnan(prices).all():
        raise context.make_error(
            f"{heading!r} is empty: download a period whose prices are published"
        )
    prices = prices / (1 / unit.scale)
    if np.nanmedian(prices) > unit.max_price:
        raise context.make_error(
            f"{heading!r} is too high for a price per kWh: put its unit in the header, such as "
            "p/kWh, EUR/MWh or JPY/kWh"
        )
    return prices


def _build_edges(spans: Spans, clock: str | None) -> tuple[Ints, list[Floats]]:
    """Edges and the prices between them, NaN where the file has none."""
    end_s = spans.start_s + spans.length_s
    edges_s = np.union1d(spans.start_s, end_s)
    time_s = edges_s[:-1]
    if clock is not None:
        # A file in local time may list the repeated autumn hour once. That price serves both.
        before_s, after_s = (time_zones.get_offsets_s(clock, end_s[:-1] - s) for s in (1, 0))
        is_autumn_change = before_s > after_s
        for since_s in end_s[:-1][is_autumn_change & (spans.start_s[1:] - end_s[:-1] == HOUR_S)]:
            first_pass_s = edges_s[(edges_s >= since_s - HOUR_S) & (edges_s < since_s)]
            edges_s = np.union1d(edges_s, first_pass_s + HOUR_S)
        time_s = edges_s[:-1]
        is_listed = np.isin(time_s, spans.start_s)
        wall_s = time_s + time_zones.get_offsets_s(clock, time_s)
        time_s = np.where(is_listed, time_s, time_zones.convert_to_utc(wall_s, clock))
    row = np.searchsorted(spans.start_s, time_s, side="right") - 1
    is_priced = (row >= 0) & (time_s < end_s[row])
    return edges_s, [np.where(is_priced, flow.watts[row], np.nan) for flow in spans.flows]
