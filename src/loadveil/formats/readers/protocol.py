"""The reader protocol."""

from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

from loadveil.formats.readers.channels import Part, ReadContext
from loadveil.formats.sources import Source


@runtime_checkable
class Reader(Protocol):
    """One file format. Its output is sorted, repaired and put on a grid by shared code."""

    @property
    def suffixes(self) -> Sequence[str]:
        """The lower-case suffixes of the files to consider in a directory or zip."""

    def accepts(self, source: Source) -> bool:
        """Whether ``source`` is in this format, judged by its content and without raising."""

    def read(self, source: Source, context: ReadContext) -> Iterable[Part]:
        """Return the timestamped values. ``context`` has the options, and takes notes."""
