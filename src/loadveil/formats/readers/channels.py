"""What a reader returns: timestamped values as the file gives them, with notes and repairs."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, SupportsInt

from loadveil.errors import AmbiguousInputError, InputError
from loadveil.formats.options import ReadOptions
from loadveil.formats.tables.vocabulary import Unit
from loadveil.grid import Floats, Ints, Mask

type Role = Literal["mains", "export", "solar", "occupied", "generation", "appliance"]
"""``generation`` is solar output or export: the label does not say which."""
UNRESOLVED = "unresolved"
"""The name of a mains or export channel that holds energy of unknown timing."""

BATCH_ROWS = 2**16
"""The rows per batch that fit the CPU cache."""


class NoReadingsError(InputError):
    """The file has no interval readings of electricity. Among other files, it is skipped."""


@dataclass(frozen=True)
class ReadContext:
    """One file being read. Notes and repairs are shown to users, so they quote no personal text."""

    name: str
    options: ReadOptions
    notes: list[str] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)
    assumptions: list[str] = field(default_factory=list)
    is_export: bool = False
    """Whether the file was given as ``export_file``."""

    def add_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add_assumption(self, text: str) -> None:
        """Add a note that affects every result, so that every command prints it."""
        if text not in self.notes:
            self.notes.append(text)
            self.assumptions.append(text)

    def count_repair(self, text: str, count: SupportsInt = 1) -> None:
        if count:
            self.repairs[text] += int(count)

    def report_quality(self, is_estimated: Mask, is_missing: Mask) -> None:
        """Report the readings that the utility flags. Estimates are kept, since they are billed."""
        if is_estimated.any():
            self.add_note(f"Readings that are the utility's estimates: {is_estimated.sum():,}.")
        self.count_repair("readings flagged as missing were left as gaps", is_missing.sum())

    def make_error(self, message: str, line: int | None = None) -> InputError:
        location = self.name if line is None else f"{self.name}, line {line}"
        return InputError(f"{location}: {message}")

    def make_question(
        self, message: str, setting: str, choices: Iterable[str] = ()
    ) -> AmbiguousInputError:
        """Return the error that asks for the read option ``setting``, which ``message`` names."""
        is_repeatable = ReadOptions.model_fields[setting].default == ()
        return AmbiguousInputError(f"{self.name}: {message}", setting, choices, is_repeatable)

    def make_empty_error(self, message: str) -> NoReadingsError:
        return NoReadingsError(f"{self.name}: {message}")

    def collect_readable[Item, Result](
        self, items: Iterable[Item], read: Callable[[Item], Iterable[Result]]
    ) -> list[Result]:
        """Read every item, skipping those without readings unless no item has any."""
        results: list[Result] = []
        errors = []
        for item in items:
            try:
                results += read(item)
            except NoReadingsError as error:
                errors.append(error)
        if not results:
            raise errors[0] if errors else self.make_empty_error("it has no readings")
        self.count_repair(
            "files, sheets or series with no interval readings were skipped", len(errors)
        )
        return results

    def choose_meter(self, meters: list[str]) -> str:
        """Return the identifier that the ``meter`` option selects."""
        requested = self.options.meter
        if requested in meters:
            return str(requested)
        indices = [str(index + 1) for index in range(len(meters))]
        if requested in indices:
            return meters[indices.index(requested)]
        if len(meters) == 1:
            return meters[0]
        raise self.make_question(
            f"it holds {len(meters)} meters: choose one with `meter`, by its identifier or its "
            f"index from 1 to {len(meters)}",
            "meter",
            indices,
        )


@dataclass(frozen=True)
class Channel:
    """One series of values. Channels of one role and ``name`` in one part are added."""

    role: Role
    values: Floats
    unit: Unit
    counter: bool = False
    name: str = ""


@dataclass(frozen=True)
class Block:
    """Channels that share their timestamps, which are seconds since 1970 UTC in any order.

    Without ``length_s`` the timestamps' spacing gives each row's length. ``hold_s`` marks a log of
    changes, whose values last that long at most. ``is_rounded`` times had fractions of a second.
    ``is_sampled`` values are a logger's instantaneous readings, at irregular times.
    """

    time_s: Ints
    channels: list[Channel]
    length_s: Ints | None = None
    at_end: bool = False
    hold_s: int | None = None
    is_rounded: bool = False
    is_sampled: bool = False


@dataclass(frozen=True)
class Part:
    """One source of the home's readings, such as a file or a sheet. Parts may overlap.

    With ``is_gross``, the mains channel is labelled as the home's consumption and stands beside
    its solar output, so it may include the solar energy that was used on site.
    """

    context: ReadContext
    layout: str
    blocks: list[Block]
    zone: str | None = None
    step_s: int | None = None
    allows_any_step: bool = False
    is_gross: bool = False
