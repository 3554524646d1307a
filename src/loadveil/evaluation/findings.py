"""An attack's score, with its confidence interval and controls."""

import math
from dataclasses import dataclass
from typing import Any, Literal, SupportsInt

from loadveil.grid import convert_to_date
from loadveil.metrics.intervals import Estimate

type Verdict = Literal["needs more data", "inconclusive", "exposed", "reduced", "little recovered"]
type Dimension = Literal["hours", "weekdays", "weeks"]

LITTLE_SHARE = 0.15
EXPOSED_SHARE = 0.7
"""Verdicts, by the share of the attack's gain on the raw trace that survives the defence."""


def describe_shortfall(requirement: str, count: SupportsInt) -> str:
    """Return a finding's ``needs``, as in "14 days of readings; there are 3"."""
    return f"{requirement}; there {'is' if count == 1 else 'are'} {count}"


@dataclass(frozen=True)
class Hotspot:
    """The largest leak along one ``dimension``, with an interval corrected for multiple testing.

    ``members`` are the hours of the day, the weekdays (0 is Monday) or the days since 1970 that
    leak about as much as ``score``.
    """

    dimension: Dimension
    members: tuple[int, ...]
    score: Estimate

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The first and last member of each consecutive run."""
        members = set(self.members)
        firsts = (item for item in self.members if item - 1 not in members)
        return list(zip(firsts, (x for x in self.members if x + 1 not in members), strict=True))

    def summary(self) -> dict[str, Any]:
        spans: list[Any] = self.spans
        if self.dimension == "weeks":
            spans = [[str(convert_to_date(day)) for day in span] for span in spans]
        return self.score.summary() | {"spans": spans}


@dataclass(frozen=True)
class Finding:
    """One attack's score on held-out days. A higher score always means that more was recovered.

    ``protected`` is the headline: the attacker knows the defence and has retrained on its output.
    ``unaware`` is the papers' attacker, trained on raw data only and run on the protected trace.
    Both are None without a protected trace. ``without_meter`` is what routine alone predicts.
    Where there is too little data, ``needs`` says how much it takes, and the scores are undefined.
    ``delay_s`` is the lag at which the protected trace was found to repeat the raw one.
    ``is_underpowered`` marks an attack with too few examples for a low score to mean anything.
    """

    name: str
    measure: str
    raw: Estimate
    protected: Estimate | None
    without_meter: Estimate
    unaware: Estimate | None = None
    attack: str = ""
    needs: str | None = None
    hotspots: tuple[Hotspot, ...] = ()
    delay_s: int = 0
    is_underpowered: bool = False

    @classmethod
    def from_missing_data(cls, name: str, measure: str, needs: str) -> Finding:
        """``needs`` completes "This needs ...", as in "14 days of readings; there are 3"."""
        return cls(name, measure, Estimate(math.nan), None, Estimate(math.nan), needs=needs)

    @property
    def headline(self) -> Estimate:
        """The score on the protected trace, or on the raw one if there is no other."""
        return self.raw if self.protected is None else self.protected

    @property
    def conclusive(self) -> bool:
        """Whether the attack clearly beats routine on the raw trace."""
        return self.raw.low > self.without_meter.value

    @property
    def share_left(self) -> float:
        """The part of the attack's gain over routine that the defence leaves."""
        if not self.conclusive:
            return math.nan
        routine = self.without_meter.value
        return (self.headline.value - routine) / (self.raw.value - routine)

    @property
    def worst_share(self) -> float:
        """The highest lower bound among the ``hotspots``."""
        return max((hotspot.score.low for hotspot in self.hotspots), default=0.0)

    @property
    def verdict(self) -> Verdict:
        if self.needs:
            return "needs more data"
        if math.isnan(left := self.share_left):
            return "inconclusive"
        if (left := max(left, self.worst_share)) >= EXPOSED_SHARE:
            return "exposed"
        # With little data the interval is wide, so its upper end must be low as well.
        gain = self.raw.value - self.without_meter.value
        at_most = (self.headline.high - self.without_meter.high) / gain
        at_least = (self.headline.low - self.without_meter.value) / gain
        if self.is_underpowered and not at_least > LITTLE_SHARE:
            return "inconclusive"
        return "little recovered" if max(at_most / 2, left) <= LITTLE_SHARE else "reduced"

    def __repr__(self) -> str:
        if self.needs:
            return f"{self.name}: needs {self.needs}"
        after = "" if self.protected is None else f", protected {self.protected}"
        return (
            f"{self.name} ({self.measure}): raw {self.raw}{after}, "
            f"without the meter {self.without_meter.value:z.2f}: {self.verdict}"
        )

    def summary(self) -> dict[str, Any]:
        scores = {
            "raw": self.raw,
            "protected": self.protected,
            "unaware": self.unaware,
            "without_meter": self.without_meter,
        }
        return {
            "name": self.name,
            "measure": self.measure,
            "verdict": self.verdict,
            **{key: None if score is None else score.summary() for key, score in scores.items()},
            "attack": self.attack,
            "needs": self.needs,
            "worst": {hotspot.dimension: hotspot.summary() for hotspot in self.hotspots},
            "delay_seconds": self.delay_s,
        }
