"""The tables in a file of text, a workbook or Parquet."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BytesIO

import polars as pl

from loadveil.formats import limits
from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.sources import PARQUET_MAGIC, WORKBOOK_MAGIC, Source
from loadveil.formats.tables.headers import Rows, find_header, score_rows
from loadveil.formats.tables.table import CellTable, convert_frame

_HEAD_LINES = 120
TABLE_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".ods", ".parquet", ".pq")


def list_table_loaders(source: Source, context: ReadContext) -> list[Callable[[], CellTable]]:
    """A function that finds each table in a file: one, or one for each sheet of a workbook."""
    if source.data.startswith(WORKBOOK_MAGIC):
        return [
            partial(_load_sheet_table, sheet, context) for sheet in _load_sheets(source, context)
        ]
    if source.data.startswith(PARQUET_MAGIC):
        return [partial(_load_parquet_table, source.data, context)]
    return [partial(load_text_table, source, context)]


def load_text_table(source: Source, context: ReadContext) -> CellTable:
    """Load delimited text, whatever its separator and whatever precedes the header."""
    text = source.text
    if text[:2000].count("\0") > len(text[:2000]) // 4 or (len(source.data) > 3 and not text):
        raise context.make_error("it is not text: unpack it, or save it as CSV UTF-8 or xlsx")
    if not text or text.isspace():
        raise context.make_empty_error("it is empty: download it again")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    data, head = text.encode(), text[: 2**21].split("\n", _HEAD_LINES)[:_HEAD_LINES]
    separators = [
        candidate
        for candidate in ",;\t| "
        if candidate == "," or any(candidate in line for line in head)
    ]
    splits = {candidate: _split_lines(head, candidate) for candidate in separators}
    separator = max(
        splits, key=lambda candidate: score_rows(splits[candidate]) / (2 if candidate == " " else 1)
    )
    rows = splits[separator]
    first, header, title = find_header(rows, context)
    if separator == " ":
        if b"  " in data or b"\n " in data or data.startswith(b" "):
            data = re.sub(rb"(?m)^ +| +(?= )", b"", data)
    elif f'{separator} "' in head[first]:
        data = data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    width = max(len(header), *map(len, rows[first:])) + 1
    if width > limits.MAX_COLUMNS:
        raise context.make_error(
            f"it has over {limits.MAX_COLUMNS} columns: keep those of one home"
        )
    _check_size(data.count(b"\n"), width, context)
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=first,
            schema={f"column_{index + 1}": pl.String for index in range(width)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.PolarsError:
        raise context.make_error("a quotation mark is never closed: correct or remove it") from None
    return _build_table(header, frame, title, first, context)


def _check_size(row_count: int, column_count: int, context: ReadContext) -> None:
    if row_count > limits.MAX_INTERVALS or row_count * column_count > limits.MAX_VALUES:
        raise context.make_error(
            f"{row_count:,} rows of {column_count} columns are over the limit: "
            "give a shorter period"
        )


def _split_lines(lines: list[str], separator: str) -> Rows:
    """One row for each line. A row with a line break in a cell is followed by empty ones."""
    texts = (line[:100_000].strip(" ").replace("\0", "") + "\n" for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    rows: Rows = []
    with suppress(csv.Error):
        for cells in reader:
            rows.append([cell.strip() for cell in cells[: limits.MAX_COLUMNS + 1]])
            rows += [[]] * (reader.line_num - len(rows))
    return rows


def _build_table(
    header: list[str], frame: pl.DataFrame, title: str, first: int, context: ReadContext
) -> CellTable:
    lines = pl.int_range(first + 1, first + 1 + frame.height, eager=True)
    columns = frame.get_columns()
    column_count = max(
        (index + 1 for index, name in enumerate(header) if name), default=len(columns)
    )
    column_count = min(column_count, len(columns))
    for cells in columns[column_count:]:
        if len(overflow := cells.str.contains(r"^\s*[-\d.]+\s*$").arg_true()):
            raise context.make_error(
                "this row has more fields than the header, as a decimal comma between commas "
                "gives: save the file with semicolons, or name every column",
                lines[overflow[0]],
            )
    # The apostrophe is how a name is kept from becoming a spreadsheet formula.
    names = [re.sub(r"^'(?=[=+@-])", "", name) for name in header]
    return CellTable(
        (names + [""] * column_count)[:column_count], columns[:column_count], title, lines
    )


def _load_sheets(source: Source, context: ReadContext) -> list[pl.DataFrame]:
    """Each sheet's cells as text."""
    if (frames := source.sheets) is None:
        raise context.make_error("the workbook is damaged or has a password: save it again")
    if not frames:
        raise context.make_empty_error("it is empty: download it again")
    # A cell that holds only a time of day is dated at the start of the spreadsheet's calendar.
    times = pl.all().str.replace(r"^1899-12-3[01] ", "").str.replace("^1900-01-01 00:", "24:")
    return [frame.select(times) for frame in frames]


def _load_sheet_table(sheet: pl.DataFrame, context: ReadContext) -> CellTable:
    rows = [[(cell or "").strip() for cell in row] for row in sheet.head(_HEAD_LINES).rows()]
    first, header, title = find_header(rows, context)
    return _build_table(header, sheet.slice(first), title, first, context)


def _load_parquet_table(data: bytes, context: ReadContext) -> CellTable:
    try:
        scan = pl.scan_parquet(BytesIO(data))
        _check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), context)
        return convert_frame(scan.collect(), context)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise context.make_error("the Parquet file is damaged or cut short: get it again") from None
