"""Run every attack on a raw trace and on its protected copy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from loadveil.attacks.adaptive import AdaptiveAttacker
from loadveil.billing import BillComparison, compare_bills, compare_whole_bills
from loadveil.errors import InputError
from loadveil.evaluation.findings import Finding
from loadveil.evaluation.leaks import LeakAttack
from loadveil.evaluation.observer import Observation, observe_meter
from loadveil.evaluation.pairing import BatteryColumns, Mismatch, find_mismatch
from loadveil.evaluation.protocol import Attack, AttackResults, list_findings, run_attack
from loadveil.evaluation.registry import create_attacks
from loadveil.evaluation.steps import StepAttack
from loadveil.formats.arguments import TariffLike, TraceLike, as_tariff, as_trace
from loadveil.grid import Floats, Grid, regrid
from loadveil.metrics import dependence
from loadveil.metrics.intervals import Estimate
from loadveil.tariff import Tariff
from loadveil.trace import Trace
lazy from loadveil.battery.run import Run
lazy from loadveil.evaluation.comparison import Comparison
lazy from loadveil.releases.released import Released


@dataclass(frozen=True, eq=False, repr=False)
class Defence:
    """A protected trace, and the figures that compare it with the raw one.

    ``stored_kwh`` is the battery's level on the meter's grid, and ``run`` its simulation, if known.
    ``span`` runs from the first to the last raw reading that the meter covers. With a ``mismatch``,
    the meter cannot be this home's, and there is no ``saving``.
    """

    meter: Trace
    away: Finding
    steps: Finding
    correlation: Estimate
    mutual_information: dependence.MutualInformation
    saving: BillComparison | None
    stored_kwh: Floats | None = None
    run: Run | None = None
    span: Grid | None = None
    mismatch: Mismatch | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What the attacks recovered. ``results`` holds their findings by summary key.

    ``simulated`` and ``comparison`` are used only by the report.
    """

    raw: Trace
    observation: Observation
    results: AttackResults
    defence: Defence | None
    tariff: Tariff | None
    bill: float | None
    simulated: bool = False
    comparison: Comparison | None = None
    pass_through: tuple[str, ...] = ()

    @property
    def scored_span(self) -> Grid:
        return (self.defence and self.defence.span) or self.raw.grid

    @property
    def timing(self) -> Finding:
        return self.list_findings("timing_leak")[0]

    @property
    def daily(self) -> Finding:
        return self.list_findings("daily_leak")[0]

    @property
    def occupancy(self) -> list[Finding]:
        return self.list_findings("occupancy")

    @property
    def appliances(self) -> list[Finding]:
        return self.list_findings("appliances")

    @property
    def findings(self) -> list[Finding]:
        return [finding for key in self.results for finding in self.list_findings(key)]

    def list_findings(self, key: str) -> list[Finding]:
        return list_findings(self.results[key])

    @property
    def unpriced_kwh(self) -> float | None:
        """The unresolved import that ``bill`` omits, because its price depends on its timing."""
        return self.tariff.fill_priceable(self.raw).unresolved_kwh if self.tariff else None

    def __repr__(self) -> str:
        return "Audit of " + "\n  ".join(map(repr, (self.raw, self.observation, *self.findings)))

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "start": self.raw.start.isoformat(),
            "days": self.raw.grid.days,
            "simulated": self.simulated,
            "step_seconds": self.raw.step_s,
            "import_kwh": self.raw.import_kwh,
            "export_kwh": self.raw.export_kwh,
            "pass_through": self.pass_through,
            "bill": self.bill,
            "unresolved_kwh": self.raw.unresolved_kwh,
            "unpriced_kwh": self.unpriced_kwh,
            "observation": self.observation.summary(),
        }
        for key, result in self.results.items():
            summaries = [finding.summary() for finding in self.list_findings(key)]
            summary[key] = summaries if isinstance(result, list) else summaries[0]
        if defence := self.defence:
            span = self.scored_span
            summary["scored"] = {"start": span.start.isoformat(), "days": span.days}
            summary["mismatch"] = defence.mismatch
            summary["correlation"] = defence.correlation.summary()
            summary["mutual_information"] = defence.mutual_information.summary()
            summary["saving"] = defence.saving and defence.saving.summary()
        return summary


def audit(
    raw: TraceLike,
    protected: TraceLike | Run | Released | None = None,
    tariff: TariffLike | None = None,
    *,
    stored_kwh: Floats | None = None,
    battery_w: BatteryColumns = (None, None),
    attacks: Sequence[str | Attack] = (),
    pass_through: Sequence[str] | None = None,
    adaptive_attack: AdaptiveAttacker | None = None,
) -> Audit:
    """Attack ``raw`` and, as an attacker who knows the defence, ``protected``.

    ``protected`` may have any grid, and may be the result of ``hide`` or ``release``. A battery run
    supplies its tariff, ``stored_kwh`` and ``pass_through``: the appliance columns that the defence
    does not hide, which are public like solar output. ``attacks`` are run after the built-in ones.
    ``adaptive_attack`` adds the attacker that trains on simulations of the defence.
    ``battery_w`` holds the two files' ``battery`` columns, which show whether they belong together.
    """
    raw, (meter, run) = as_trace(raw), _unpack_protected(protected)
    span = _find_shared_span(raw, meter)
    loaded_tariff = run.tariff if run and tariff is None else as_tariff(tariff, raw)
    # This reports a bad tariff before the attacks start.
    bill = loaded_tariff.bill(raw) if loaded_tariff else None
    is_release = hasattr(protected, "fidelity")
    if pass_through is None and (run or is_release):
        pass_through = run.pass_through if run else ()
    public = raw.find_pass_through(pass_through)
    plugins = create_attacks(
        attacks, leaks=LeakAttack(public, adaptive_attack), steps=StepAttack(public)
    )
    results, defence = _run_attacks(plugins, raw, meter), None
    if meter is not None:
        compare = compare_whole_bills if is_release else compare_bills
        battery_w = (None, run.battery_w) if run else battery_w
        mismatch = None if is_release else find_mismatch(raw, meter, battery_w)
        defence = Defence(
            meter,
            cast(Finding, results["away_days_spotted"]),
            cast(Finding, results["steps_shown"]),
            dependence.correlation(raw, meter),
            dependence.mutual_information(raw, meter),
            compare(raw, meter, loaded_tariff) if loaded_tariff and not mismatch else None,
            run.stored_kwh if run else stored_kwh,
            run,
            span,
            mismatch,
        )
    return Audit(
        raw, observe_meter(raw, public), results, defence, loaded_tariff, bill, pass_through=public
    )


def _run_attacks(attacks: Sequence[Attack], raw: Trace, meter: Trace | None) -> AttackResults:
    results: dict[str, Finding | list[Finding]] = {}
    for attack in attacks:
        results |= run_attack(attack, raw, meter, results)
    return results


def _unpack_protected(protected: Any) -> tuple[Trace | None, Run | None]:
    if isinstance(meter := getattr(protected, "meter", None), Trace):
        return meter, protected if hasattr(protected, "stored_kwh") else None
    return None if protected is None else as_trace(protected), None


def _find_shared_span(raw: Trace, meter: Trace | None) -> Grid:
    raw.require_readings()
    if meter is None:
        return raw.grid
    shared = np.flatnonzero(~np.isnan(raw.mains + regrid(meter.mains, meter.grid, raw.grid)))
    if not len(shared):
        spans = (f"{t.start:%Y-%m-%d %H:%M} to {t.grid.end:%Y-%m-%d %H:%M}" for t in (meter, raw))
        raise InputError(
            "the protected readings ({}) share no time with the raw ones ({}): "
            "give the protected copy of this file".format(*spans)
        )
    return raw.grid[int(shared[0]) : int(shared[-1]) + 1]
