"""Print text, tables, JSON and progress bars. User text is never interpreted as markup."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json
lazy from rich import box
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
lazy from rich.table import Column, Table

from loadveil.errors import format_settings
from loadveil.progress import listening

_COLUMN_GAP = 3


def _create_console() -> Console:
    width = None if sys.stdout.isatty() else 160
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_lines(*lines: str) -> None:
    for line in lines:
        _create_console().print(format_settings(line), soft_wrap=True)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], key_columns: int = 1
) -> None:
    """Print a table. One that is too wide is split in parts, which repeat the ``key_columns``."""
    console, cells = _create_console(), [headers, *([*map(format_settings, row)] for row in rows)]
    columns = list(zip(*cells, strict=True))
    min_widths = [max(cell_len(word) for cell in x for word in cell.split(" ")) for x in columns]

    def measure_spare_width(part: Sequence[int]) -> int:
        return console.width - sum(_COLUMN_GAP + min_widths[index] for index in part)

    parts = [list(range(key_columns))]
    for index in range(key_columns, len(headers)):
        if len(parts[-1]) > key_columns and measure_spare_width([*parts[-1], index]) < 0:
            parts.append(list(range(key_columns)))
        parts[-1].append(index)
    for part in parts:
        # Rich's own layout can exceed the console's width, and then crops the last column.
        widths, spare_width = {}, measure_spare_width(part)
        shortfalls = {x: max(map(cell_len, columns[x])) - min_widths[x] for x in part}
        for position, index in enumerate(sorted(part, key=shortfalls.__getitem__)):
            extra_width = min(shortfalls[index], max(spare_width, 0) // (len(part) - position))
            widths[index], spare_width = min_widths[index] + extra_width, spare_width - extra_width
        table = Table(
            *(Column(headers[index], overflow="fold", width=widths[index]) for index in part),
            box=box.SIMPLE_HEAD,
            pad_edge=False,
        )
        for row in cells[1:]:
            table.add_row(*(row[index] for index in part))
        console.print(table)


def print_report_path(path: Path | None) -> None:
    print_lines(f"Wrote {path}" if path else "Add -o report.html for the pictures.")


def print_json(summary: Mapping[str, Any]) -> None:
    """Print a result's ``summary()``, with null for a figure that is undefined."""
    text = to_json(summary, indent=2, inf_nan_mode="null", fallback=lambda value: value.tolist())
    sys.stdout.write(format_settings(text.decode()) + "\n")


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw the library's progress on standard error, if that is a terminal.

    Work that reports no steps, such as reading a large file, gets a moving bar and the time.
    """
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    tasks: dict[str, TaskID] = {}
    overall = bars.add_task("Working", total=None)

    def update_bar(label: str, done: int, total: int) -> None:
        if label not in tasks:
            tasks[label] = bars.add_task(label)
        bars.update(tasks[label], completed=done, total=total)
        if done == total:
            bars.remove_task(tasks.pop(label))
        bars.update(overall, visible=not tasks)

    with bars, listening(update_bar):
        yield
