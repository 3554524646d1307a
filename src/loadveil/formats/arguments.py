"""Convert the arguments of the public functions to traces and tariffs."""

from loadveil.formats.tariffs.loading import load_tariff
from loadveil.outputs import PathLike
from loadveil.tariff import Tariff
from loadveil.trace import Trace
lazy from loadveil.formats.reading import read  # Polars is too large for the live loop

type TraceLike = Trace | PathLike
"""A trace, or anything that ``read`` needs no options for. A frame will do too."""
type TariffLike = Tariff | PathLike | float
"""A tariff, or anything that ``load_tariff`` takes."""


def as_trace(given: TraceLike) -> Trace:
    return given if isinstance(given, Trace) else read(given)


def as_tariff(given: TariffLike | None, home: Trace) -> Tariff | None:
    return None if given is None else load_tariff(given, home.zone)
