"""Choose an output's format, write it, and check that it reads back."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, Self

from loadveil.errors import InputError
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import read
from loadveil.formats.sources import Source, open_source
from loadveil.formats.writers.dialects import DIALECTS
from loadveil.formats.writers.green_button import GreenButtonWriter
from loadveil.formats.writers.identifiers import Identifiers
from loadveil.formats.writers.nem12 import Nem12Writer
from loadveil.formats.writers.table import TableWriter
from loadveil.formats.writers.template import TableTemplate
from loadveil.formats.writing import check_suffix, write
from loadveil.outputs import PathLike, write_atomically
from loadveil.tariff import Tariff
from loadveil.trace import Trace

FormatName = Literal["plain", "source", "nem12", "green-button"]
_ROUNDING_KWH = 0.011  # the coarsest resolution that is written, with a margin


class MeterWriter(Protocol):
    @property
    def suffixes(self) -> tuple[str, ...]: ...

    def format_meter(self, meter: Trace, tariff: Tariff | None) -> str:
        """Return the file's text. ``tariff`` fills any cost fields."""
        ...

    def list_notes(self, meter: Trace, tariff: Tariff | None) -> list[str]:
        """Return what the user must know about that text."""
        ...


@dataclass(frozen=True)
class OutputFormat:
    """A layout and its encoding. Without a ``writer``, it is Loadveil's plain table."""

    writer: MeterWriter | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    encoding: str = "utf-8"
    newline: str = "\n"

    @classmethod
    def create(
        cls,
        name: FormatName,
        source: PathLike | None = None,
        reading: ReadOptions = ReadOptions(),
        identifiers: Identifiers = Identifiers(),
    ) -> Self:
        """Return the named format. "source" is that of the file ``source``, read by ``reading``."""
        match name:
            case "plain":
                return cls()
            case "nem12":
                return cls(Nem12Writer(identifiers), newline="\r\n")
            case "green-button":
                return cls(GreenButtonWriter(identifiers))
            case "source" if source is not None:
                opened = open_source(source, (*TableWriter.suffixes, *Nem12Writer.suffixes, ".xml"))
                for file in opened.members or (opened,):
                    if writer := _detect_writer(file.text, reading, identifiers):
                        newline = "\r\n" if "\r\n" in file.head else "\n"
                        return cls(writer, reading, _detect_encoding(file, writer), newline)
                raise InputError(
                    f"{source}: `format=source` needs NEM12, Green Button XML, or the CSV of "
                    f"{', '.join(dialect.name for dialect in DIALECTS)}, with no added column: "
                    "choose plain, nem12 or green-button"
                )
        raise InputError("`format` must be plain, nem12, green-button, or source with a file")

    def check_suffix(self, path: PathLike) -> None:
        if self.writer is None:
            check_suffix(path)
        elif Path(path).suffix.lower() not in self.writer.suffixes:
            raise InputError(f"{path}: the output's name must end in {self.writer.suffixes[0]}")

    def write(self, meter: Trace, path: PathLike, tariff: Tariff | None = None) -> list[str]:
        """Write ``meter`` if it reads back with the same totals, and return notes for the user."""
        self.check_suffix(path)
        if self.writer is None:
            write(meter, path)
            return []
        text = self.writer.format_meter(meter, tariff)
        with write_atomically(path) as temporary:
            temporary.write_text(text, self.encoding, errors="replace", newline=self.newline)
            if not self._has_same_totals(temporary, meter):
                raise InputError(
                    f"{path} was not written, as this layout would not read back with the same "
                    "totals: choose another `format`"
                )
        return self.writer.list_notes(meter, tariff)

    def _has_same_totals(self, path: Path, meter: Trace) -> bool:
        try:
            options = self.reading.model_dump(include={"clock", "dates", "unit"})
            copy = read(path, tz=meter.zone, **options)
        except InputError:
            return False
        errors_kwh = copy.import_kwh - meter.import_kwh, copy.export_kwh - meter.export_kwh
        return max(map(abs, errors_kwh)) <= _ROUNDING_KWH


def _detect_writer(text: str, reading: ReadOptions, identifiers: Identifiers) -> MeterWriter | None:
    if text.lstrip().startswith("<"):
        return GreenButtonWriter.parse(text, identifiers)
    lines = text.splitlines()
    if template := TableTemplate.parse(lines, reading.dates):
        return TableWriter(template, identifiers, reading.clock)
    return Nem12Writer.parse(lines, identifiers, reading.clock)


def _detect_encoding(file: Source, writer: MeterWriter) -> str:
    if not isinstance(writer, TableWriter):
        return "utf-8"
    if file.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if file.data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    return "utf-8" if file.data == file.text.encode() else "cp1252"
