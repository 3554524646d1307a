"""A paper's claim, the rule that tests it, and the verdict on a reproduction's interval."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from loadveil.metrics.intervals import Estimate

type Verdict = Literal["held", "failed", "unclear", "withheld"]
VERDICTS: tuple[Verdict, ...] = ("held", "failed", "unclear", "withheld")


@dataclass(frozen=True)
class Rule:
    """The closed range in which ``quantity`` must lie. ``format_spec`` formats its values."""

    quantity: str
    format_spec: str
    low: float = -math.inf
    high: float = math.inf

    def __str__(self) -> str:
        low, high = (
            f"{bound:{self.format_spec}}" if bound else "0" for bound in (self.low, self.high)
        )
        if math.isinf(self.high):
            return f"{self.quantity}: above {low}"
        if math.isinf(self.low):
            return f"{self.quantity}: below {high}"
        if self.low == self.high:
            return f"{self.quantity}: exactly {low}"
        if self.low == -self.high:
            return f"{self.quantity}: within ±{high}"
        return f"{self.quantity}: from {low} to {high}"

    def judge_estimate(self, estimate: Estimate) -> Verdict:
        """Return "held" if the whole interval is in the range, and "failed" if none of it is.

        A one-sided bound is strict, so a change of exactly 0 is not a rise. An estimate without an
        interval is "unclear": give an exact value as ``Estimate(value, value, value)``.
        """
        is_one_sided = math.isinf(self.low) or math.isinf(self.high)
        if is_one_sided and (estimate.high == self.low or estimate.low == self.high):
            return "failed"
        if self.low <= estimate.low and estimate.high <= self.high:
            return "held"
        return "failed" if estimate.high < self.low or estimate.low > self.high else "unclear"


@dataclass(frozen=True)
class Claim:
    """``statement`` and ``paper_value`` are the paper's, from ``source``. ``estimate`` is ours.

    ``paper_value`` is empty where the paper gives no number. ``withheld_reason`` says in a few
    words what the run lacks, such as "needs 30 days"; no figure is then reported.
    """

    source: str
    statement: str
    paper_value: str
    rule: Rule
    estimate: Estimate = Estimate(math.nan)
    withheld_reason: str = ""

    @property
    def verdict(self) -> Verdict:
        if self.withheld_reason or math.isnan(self.estimate.value):
            return "withheld"
        return self.rule.judge_estimate(self.estimate)

    @property
    def test(self) -> str:
        return str(self.rule)

    @property
    def measured(self) -> str:
        """Our value with its interval, or the reason that it is withheld."""
        estimate = self.estimate.drop_empty_interval()
        return self.withheld_reason or format(estimate, self.rule.format_spec)

    def summary(self) -> dict[str, Any]:
        names = "source", "statement", "paper_value", "test", "measured", "verdict"
        estimate = None if self.verdict == "withheld" else self.estimate.summary()
        return {name: getattr(self, name) for name in names} | {"estimate": estimate}


def format_verdict_counts(claims: Iterable[Claim]) -> str:
    """Return text such as "9 held, 3 failed, 1 withheld"."""
    counts = Counter(claim.verdict for claim in claims)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
