"""The layouts of known price files, and the conversion of JSON and XML ones to tables."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice
from typing import Any
lazy from xml.etree import ElementTree

import polars as pl

from loadveil.formats import limits
from loadveil.formats.documents import parse_xml
from loadveil.formats.layouts import GENERIC, Layout
from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables.table import CellTable, convert_frame
from loadveil.grid import HOUR_S

RETAIL_LAYOUTS = (Layout("Octopus Agile", (".*agile.*",), "Europe/London", dates="dmy"), GENERIC)
_WHOLESALE_LAYOUTS = (
    Layout("ENTSO-E", (r".*\bmtu\b.*",), dates="dmy", renames={"intraday.*": ""}),
    Layout(
        "Energi Data Service",
        ("(spot|day ?ahead) ?price ?(dkk|eur)", "(hour|time) ?(utc|dk)"),
        "Europe/Copenhagen",
        renames={
            "(hour|time) ?utc": "start (UTC)",
            "(hour|time) ?dk": "start",
            ".*price ?dkk": "price (DKK/MWh)",
            ".*price ?eur": "price (EUR/MWh)",
        },
    ),
    Layout(
        "AEMO",
        ("settlement ?date", "rrp"),
        clock="Etc/GMT-10",
        dates="dmy",
        at_end=True,
        renames={"settlement ?date": "time", "rrp": "price (AUD/MWh)"},
    ),
    Layout(
        "aWATTar", ("start timestamp", "marketprice"), renames={"marketprice": "price (EUR/MWh)"}
    ),
)
_RESOLUTIONS_S = frozendict(PT5M=300, PT15M=900, PT30M=1800, PT60M=HOUR_S, PT1H=HOUR_S)
_MAX_XML_ROWS = 500_000


def translate_table(table: CellTable) -> tuple[CellTable, Layout]:
    """Return ``table`` with its market's columns renamed or dropped, and that market's layout."""
    layouts = *_WHOLESALE_LAYOUTS, *RETAIL_LAYOUTS
    layout = next(layout for layout in layouts if layout.matches_header(table.header))
    labels = layout.translate_header(table.header)
    header = [label for label in labels if label is not None]
    columns = [
        # ENTSO-E names the zone beside the times around a clock change only.
        cells.str.replace_all(r" ?\([CEW]ES?T\)", "") if cells.dtype == pl.String else cells
        for cells, label in zip(table.columns, labels, strict=True)
        if label is not None
    ]
    return replace(table, header=header, columns=columns), layout


def convert_json(document: dict[str, Any], context: ReadContext) -> CellTable:
    """Return the records of an answer from Energi Data Service or aWATTar."""
    records = document.get("records", document.get("data"))
    if not (isinstance(records, list) and records and all(isinstance(r, dict) for r in records)):
        raise context.make_error("it lists no prices: download a period that has some")
    columns = {
        key: [None if record.get(key) is None else str(record[key]) for record in records]
        for key in list(records[0])[: limits.MAX_COLUMNS]
    }
    return convert_frame(pl.DataFrame(columns), context)


def convert_entsoe_xml(text: str, context: ReadContext) -> CellTable:
    """Return the prices of a Publication_MarketDocument, in the columns of ENTSO-E's CSV."""
    document = parse_xml(text, context.name)
    try:
        periods = (
            _generate_period_rows(series, period)
            for series in document.iterfind("{*}TimeSeries")
            for period in series.iterfind("{*}Period")
        )
        rows = list(islice(chain.from_iterable(periods), _MAX_XML_ROWS))
    except (LookupError, ValueError, OverflowError) as error:
        raise context.make_error(f"the XML is damaged ({error}): download it again") from None
    if not 0 < len(rows) < _MAX_XML_ROWS:
        raise context.make_error(
            f"it must hold ENTSO-E day-ahead prices (document type A44), under {_MAX_XML_ROWS:,}"
        )
    frame = pl.DataFrame(rows, infer_schema_length=None)
    # Where a day is listed at two resolutions, the coarser is the day-ahead auction's.
    length_s = pl.col("end") - pl.col("MTU start")
    frame = frame.filter(
        length_s == length_s.max().over("area", "sequence", pl.col("MTU start") // HOUR_S)
    )
    return convert_frame(frame, context)


def _generate_period_rows(
    series: ElementTree.Element, period: ElementTree.Element
) -> Iterator[dict[str, Any]]:
    def get_text(parent: ElementTree.Element, name: str, default: str = "") -> str:
        return (parent.findtext(f"{{*}}{name}") or default).strip()

    start_s, end_s = (
        int(datetime.fromisoformat(get_text(period, f"timeInterval/{{*}}{edge}")).timestamp())
        for edge in ("start", "end")
    )
    step_s = _RESOLUTIONS_S[get_text(period, "resolution")]
    points = {
        int(get_text(point, "position")): float(get_text(point, "price.amount"))
        for point in period.iterfind("{*}Point")
    }
    unit = (
        get_text(series, "currency_Unit.name", "EUR"),
        get_text(series, "price_Measure_Unit.name", "MWh"),
    )
    labels = {
        "area": get_text(series, "in_Domain.mRID", "unnamed"),
        "sequence": get_text(
            series, "classificationSequence_AttributeInstanceComponent.position", "1"
        ),
    }
    repeats = get_text(series, "curveType") == "A03"  # this curve omits a price that repeats
    price = None
    for position, time_s in enumerate(range(start_s, end_s, step_s)[:_MAX_XML_ROWS], start=1):
        if (price := points.get(position, price if repeats else None)) is not None:
            times = {"MTU start": time_s, "end": time_s + step_s}
            yield times | labels | {f"price ({'/'.join(unit)})": price}
