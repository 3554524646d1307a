"""The linkage attacks on a fleet, as findings with their controls."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from loadveil.attacks import linkage
from loadveil.attacks.features.fingerprints import Fingerprint, compute_fingerprint
from loadveil.attacks.linkage import MIN_HOMES, MIN_HOMES_TO_RETRAIN, MIN_WEEKS, run_held_out
from loadveil.evaluation.findings import Finding, describe_shortfall
from loadveil.grid import Floats
from loadveil.metrics.intervals import Estimate, estimate_mean
from loadveil.trace import Trace

type Homes = Mapping[str, Trace | Fingerprint]
_MEASURE = "share matched"


@dataclass(frozen=True, repr=False)
class Linkage:
    """How often later weeks were matched to the right one of the homes in ``by_home``.

    For ``one_week`` and ``all_weeks`` the attacker holds earlier raw weeks of every home, for
    ``insider`` earlier protected weeks, and for ``bills`` each month's energy. ``by_home`` is each
    home's part in ``one_week``. Intervals come from resampling homes.
    """

    one_week: Finding
    all_weeks: Finding
    insider: Finding
    bills: Finding
    by_home: Mapping[str, float]

    @property
    def findings(self) -> list[Finding]:
        protected = self.one_week.protected is not None
        return [self.one_week, self.all_weeks, *[self.insider] * protected, self.bills]

    def __repr__(self) -> str:
        return "\n  ".join([f"Linkage among {len(self.by_home)} homes", *map(repr, self.findings)])

    def summary(self) -> dict[str, Any]:
        names = ("one_week", "all_weeks", "insider", "bills")
        return {"homes": len(self.by_home)} | {
            name: getattr(self, name).summary() for name in names
        }


_NAMES = (
    "One week, given earlier raw weeks",
    "All later weeks, given earlier raw weeks",
    "One week, given earlier protected weeks",
    "The whole file, given monthly bills",
)


def link(raw: Homes, protected: Homes | None = None) -> Linkage:
    """Match weeks to homes, in ``raw`` and in the ``protected`` copies under the same names."""
    true = _compute_fingerprints(raw)
    observed = true if protected is None else _compute_fingerprints(protected)
    names = sorted(
        name
        for name in true.keys() & observed.keys()
        if linkage.count_shared_weeks(true[name], observed[name]) >= MIN_WEEKS
    )
    if len(names) < MIN_HOMES:
        needs = describe_shortfall(
            f"{MIN_HOMES} homes with {MIN_WEEKS} whole weeks each", len(names)
        )
        one, every, inside, bills = (
            Finding.from_missing_data(name, _MEASURE, needs) for name in _NAMES
        )
        return Linkage(one, every, inside, bills, {})
    before, after = [true[name] for name in names], [observed[name] for name in names]
    weeks = linkage.stack_weeks(before, after)
    on_raw_weeks = run_held_out(linkage.link_unaware, weeks._replace(protected=weeks.raw))
    attacker = max(
        [linkage.link_retrained] * (len(names) >= MIN_HOMES_TO_RETRAIN) + [linkage.link_unaware],
        key=lambda item: run_held_out(item, weeks, until_age=0.5).one_week.mean(),
    )
    best, naive, insider = (
        run_held_out(item, weeks)
        for item in (attacker, linkage.link_unaware, linkage.link_as_insider)
    )

    def build_finding(name: str, attack: str, *hits: Floats) -> Finding:
        on_raw, on_protected, *unaware = (
            estimate_mean(np.arange(len(names)), item) for item in hits
        )
        baseline = Estimate(1 / len(names))
        if protected is None:
            return Finding(name, _MEASURE, on_raw, None, baseline)
        return Finding(
            name, _MEASURE, on_raw, on_protected, baseline, next(iter(unaware), None), attack
        )

    billed = linkage.link_by_bills(before, before), linkage.link_by_bills(before, after)
    headline = on_raw_weeks if protected is None else best
    return Linkage(
        build_finding(
            _NAMES[0],
            attacker.__name__.removeprefix("link_"),
            on_raw_weeks.one_week,
            best.one_week,
            naive.one_week,
        ),
        build_finding(
            _NAMES[1],
            attacker.__name__.removeprefix("link_"),
            on_raw_weeks.all_weeks,
            best.all_weeks,
            naive.all_weeks,
        ),
        build_finding(_NAMES[2], "insider", on_raw_weeks.one_week, insider.one_week),
        build_finding(_NAMES[3], "bills", *billed),
        dict(zip(names, headline.one_week.tolist(), strict=True)),
    )


def _compute_fingerprints(homes: Homes) -> dict[str, Fingerprint]:
    return {
        name: compute_fingerprint(home) if isinstance(home, Trace) else home
        for name, home in homes.items()
    }
