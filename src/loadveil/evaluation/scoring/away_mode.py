"""Attack the days away, with and without away mode."""

from dataclasses import asdict, dataclass
from typing import Any

from loadveil.battery.away.summary import AwaySummary
from loadveil.battery.run import Run
from loadveil.evaluation.findings import Finding
from loadveil.evaluation.leaks import Leaks


@dataclass(frozen=True)
class AwayAudit:
    """``before`` is the days-away finding behind the battery alone, and ``after`` in away mode."""

    result: AwaySummary
    before: Finding
    after: Finding

    def summary(self) -> dict[str, Any]:
        return asdict(self.result) | {
            "before": self.before.summary(),
            "after": self.after.summary(),
        }


def audit_away_mode(run: Run, leaks: Leaks | None = None) -> AwayAudit | None:
    """Return None if ``run`` has no days away."""
    if run.away is None or run.without_away is None:
        return None
    leaks = leaks or Leaks(run.home, pass_through=run.pass_through)
    return AwayAudit(run.away, leaks.away(run.without_away.meter), leaks.away(run.meter))
