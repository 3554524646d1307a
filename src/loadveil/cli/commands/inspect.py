"""``loadveil inspect``."""

from pathlib import Path

from loadveil.cli.options import AsJson, Reading
from loadveil.cli.output import print_json, print_lines, show_progress
from loadveil.formats import reading as reader
from loadveil.formats.options import ReadOptions


def run_inspect(
    file: Path,
    /,
    *,
    reading: Reading = ReadOptions(),
    json: AsJson = False,
) -> None:
    """Say what was read from a file, and how, so that you can check it against a bill.

    Parameters
    ----------
    file
        The meter's readings: a file, a zip or a directory.
    """
    with show_progress():
        inspection = reader.inspect(file, reading)
    if json:
        print_json(inspection.summary())
    else:
        print_lines(repr(inspection))
