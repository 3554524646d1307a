"""The blocks of a page. Every string is shown as text; only ``Markup`` is taken as HTML."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from itertools import batched
from typing import Any, Literal

type Tone = Literal["plain", "good", "mixed", "bad"]
type Plot = Mapping[str, Any]
"""A trace or a layout in Plotly's JSON form. NumPy arrays may stand for lists."""

BEFORE, AFTER, BATTERY, MUTED = "#c2571a", "#0f6f86", "#5b8c3a", "#8a929b"
PALETTE = (
    AFTER,
    BEFORE,
    "#7650a8",
    BATTERY,
    "#c0457f",
    "#b08a00",
    "#3a414a",
    "#4f8fe0",
    "#a3312a",
    "#8a6a4f",
)
CLOCK_AXIS = {
    "range": [0, 24],
    "ticklabeloverflow": "allow",
    "tickvals": [0, 6, 12, 18, 24],
    "ticktext": ["0:00", "6:00", "12:00", "18:00", "24:00"],
}


@dataclass(frozen=True)
class Note:
    """A sentence set apart: a caveat, or how much data a missing figure needs."""

    text: str


@dataclass(frozen=True)
class Table:
    """``marked`` rows are highlighted. The first ``text_columns`` align left, the rest right."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    marked: Sequence[int] = ()
    text_columns: int = 1


@dataclass(frozen=True)
class Figure:
    """A Plotly figure in the page's style. ``caption`` also describes it to screen readers.

    With ``series``, the page draws those long readings itself, as finely as the view needs.
    """

    data: Sequence[Plot]
    layout: Plot = field(default_factory=dict)
    title: str = ""
    caption: str = ""
    height_px: int = 320
    series: Plot | None = None


@dataclass(frozen=True)
class Tile:
    """One headline figure, such as "42%", under its label."""

    label: str
    value: str
    detail: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bar:
    """A share from 0 to 1, with ``text`` beside it."""

    label: str
    share: float
    text: str
    colour: str = AFTER


@dataclass(frozen=True)
class Gauge:
    """A question, the bars that answer it, and a verdict in a word or two."""

    title: str
    bars: Sequence[Bar]
    verdict: str = ""
    tone: Tone = "plain"
    caption: str = ""


@dataclass(frozen=True)
class Row:
    """Blocks that stand side by side where the screen is wide enough."""

    blocks: Sequence[Block]


@dataclass(frozen=True)
class Details:
    """Blocks that are collapsed until the user expands them."""

    title: str
    blocks: Sequence[Block]


type Block = str | Note | Table | Figure | Gauge | Row | Details
"""A plain string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """``answer`` comes first, in plain sentences. ``simulated`` and ``holds`` make the notice."""

    title: str
    answer: Sequence[str]
    sections: Sequence[Section]
    simulated: bool = False
    subtitle: str = ""
    tiles: Sequence[Tile] = ()
    holds: str = "the home's real readings"


@singledispatch
def build_page(result: object, /) -> Page:
    """Return the page for a result. Each result type registers its builder."""
    raise TypeError(
        f"there is no report for a {type(result).__name__}: "
        "give the result of audit, compare, a reproduction or a fleet"
    )


def arrange_in_pairs(blocks: Iterable[Block]) -> list[Row]:
    return [Row(pair) for pair in batched(blocks, 2, strict=False)]
