"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from loadveil.formats.options import ReadOptions
from loadveil.trace import Trace
lazy from loadveil.formats.reading import inspect


def _check_report_name(_: object, path: Path | None) -> None:
    """``-o out.parquet``, typed for ``--protected out.parquet``, must not replace the readings."""
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError("A report's name must end in .html.")


Output = Annotated[
    Path, Parameter(name=["--output", "-o"], help="File to write: .parquet or .csv.")
]
ReportPath = Annotated[
    Path | None,
    Parameter(name=["--output", "-o"], validator=_check_report_name, help="HTML report to write."),
]
TariffSpec = Annotated[
    str | None,
    Parameter(
        name="--tariff",
        help="flat, srp-2016, a price such as 0.25, bands such as 0.10,17-21=0.35, or a file.",
    ),
]
Seed = Annotated[
    int | None,
    Parameter(
        name="--seed",
        validator=validators.Number(gte=0),
        help="Make the run repeatable. Whoever guesses the seed can undo a defence.",
    ),
]
UnusedSeed = Annotated[Seed, Parameter(help="Has no effect: this command always repeats exactly.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
AdaptiveAttack = Annotated[
    bool,
    Parameter(
        name="--adaptive-attack",
        help="Add the attacker that trains on simulations of the defence. It takes a minute or so.",
    ),
]


Attacks = Annotated[
    tuple[str, ...],
    Parameter(name="--attack", help="An attack of your own to add, as module:Class."),
]


def flatten_options(group: str) -> Parameter:
    """Turn each field of a settings object into an option, listed under ``group``."""
    return Parameter(name="*", group=group)


Reading = Annotated[ReadOptions, flatten_options("Reading")]


def read_input(file: Path, reading: ReadOptions) -> tuple[Trace, tuple[str, ...]]:
    """Return a command's main trace, and the reader's assumptions, which the command must print."""
    inspection = inspect(file, reading)
    return inspection.trace, inspection.assumptions
