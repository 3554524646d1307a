"""Recognise the formats that are not tables. A parser is imported only to read its format."""

import re

import polars as pl

from loadveil.formats.readers.channels import Part, ReadContext
from loadveil.formats.sources import Source
lazy from loadveil.formats.readers.dsmr import read_p1_log
lazy from loadveil.formats.readers.green_button import read_feed
lazy from loadveil.formats.readers.nem12 import read_nem12
lazy from loadveil.formats.readers.redd import read_house

_NEM12_VERSIONS = tuple(f".v{version:02}" for version in range(1, 100))
_DSMR_FIELD = re.compile(r"1-0:[12]\.[78]\.\d(\*255)?\(\d")
_HEAD_ROWS = 20
_NEM12_RECORDS = re.compile(r'(?m)^"?200"?([,;\t]).*\n(?:.*\n){0,6}?"?300"?\1')


class ReddReader:
    """A REDD or UK-DALE house directory, or one of its channel files."""

    suffixes = (".dat",)

    def accepts(self, source: Source) -> bool:
        return any(map(_is_house_file, source.members or [source]))

    def read(self, source: Source, context: ReadContext) -> list[Part]:
        return [read_house(list(filter(_is_house_file, source.members or [source])), context)]


class GreenButtonReader:
    """A Green Button XML feed."""

    suffixes = (".xml",)

    def accepts(self, source: Source) -> bool:
        return source.head.lstrip().startswith("<")

    def read(self, source: Source, context: ReadContext) -> list[Part]:
        return read_feed(source.text, context)


class DsmrReader:
    """A log of DSMR P1 telegrams."""

    suffixes = ("", ".txt", ".log")

    def accepts(self, source: Source) -> bool:
        return bool(_DSMR_FIELD.search(source.head))

    def read(self, source: Source, context: ReadContext) -> list[Part]:
        return [read_p1_log(source.text, context)]


class Nem12Reader:
    """An NEM12 interval data file, as text or in a workbook's first sheet."""

    suffixes = ("", ".csv", ".txt", ".dat", ".nem12", ".mdff", *_NEM12_VERSIONS)

    def accepts(self, source: Source) -> bool:
        return bool(_find_nem12_separator(source))

    def read(self, source: Source, context: ReadContext) -> list[Part]:
        text = _format_sheet(source.sheets[0]) if source.sheets else source.text
        return [read_nem12(text, _find_nem12_separator(source), context)]


def _is_house_file(source: Source) -> bool:
    return bool(re.fullmatch(r"(channel_\d+(_button_press)?|labels|mains)\.dat", source.base_name))


def _find_nem12_separator(source: Source) -> str:
    head = _format_sheet(source.sheets[0].head(_HEAD_ROWS)) if source.sheets else source.head
    found = _NEM12_RECORDS.search(head.replace("\r", "\n"))
    return found[1] if found else ""


def _format_sheet(sheet: pl.DataFrame) -> str:
    return sheet.write_csv(include_header=False)
