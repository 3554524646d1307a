"""The two leaks that need no labels: of each hour's use, and of each day's total.

A leak is 1 - (squared error of a model that sees the meter) / (that of one that does not). Each
model learns on alternate weeks and is scored on the others, and then the weeks swap.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loadveil.attacks.absence import detect_away_days, score_days
from loadveil.attacks.activity import compute_activity_w
from loadveil.attacks.adaptive import AdaptiveAttacker
from loadveil.attacks.features.home import HomeFeatures
from loadveil.attacks.features.meter import MeterFeatures
from loadveil.attacks.regression import FeatureSet, compute_log_load
from loadveil.evaluation.findings import Finding, describe_shortfall
from loadveil.evaluation.scoring.hotspots import ScoredHours
from loadveil.evaluation.scoring.regression_attack import RegressionAttack, View
from loadveil.grid import HOUR_S, Floats, Grid, Mask
from loadveil.metrics import intervals
from loadveil.metrics.days import DayTable, build_day_table
from loadveil.metrics.intervals import Estimate
from loadveil.trace import Trace, Watts

TIMING_DAYS = 14
DAILY_DAYS = 28
AMPLE_DAYS = 90
ADAPTIVE = "adaptive: the better of the trees and a network trained on simulations of the defence"
_MIN_AWAY_DAYS = 3
_PRESENCE_W = 300.0
_TIMING = "timing leak", "share of each hour's use explained"
_DAILY = "daily leak", "share of each day's total explained"
_AWAY = "away days", "share spotted"

type ExtraFeatures = Callable[[Trace, Grid], Floats]
"""Returns extra meter features: one row for each hour of the grid, NaN where unknown."""


def timing_leak(
    raw: Trace, protected: Trace | None = None, *, extra: ExtraFeatures | None = None
) -> Finding:
    """Return the share of each hour's load that the meter explains, given hour and daily totals."""
    return Leaks(raw, extra).timing(protected)


def daily_leak(raw: Trace, protected: Trace | None = None) -> Finding:
    """Return the share of each day's load that the meter explains, given the month's total."""
    return Leaks(raw).daily(protected)


@dataclass(frozen=True)
class LeakAttack:
    """Regresses each hour's and each day's load on the meter, and looks for the days away."""

    pass_through: Sequence[str] = ()
    adaptive: AdaptiveAttacker | None = None

    def run(self, raw: Trace, protected: Trace | None) -> dict[str, Finding]:
        leaks = Leaks(raw, pass_through=self.pass_through)
        timing = leaks.timing(protected, self.adaptive)
        results = {"timing_leak": timing, "daily_leak": leaks.daily(protected)}
        return results | ({} if protected is None else {"away_days_spotted": leaks.away(protected)})


class Leaks:
    """The attacks on one home. Their controls are fitted once, however many defences are tried.

    A protected trace may have any grid. Only the days on which it has readings are scored.
    The secret is the household's own load: solar output and the ``pass_through`` columns of
    ``raw.appliances`` are public, and both the attacker and its baseline know them.
    """

    def __init__(
        self, raw: Trace, extra: ExtraFeatures | None = None, *, pass_through: Sequence[str] = ()
    ) -> None:
        self._home, self._extra = HomeFeatures(raw, pass_through), extra
        self._hours = self._home.hours
        self._cached: tuple[Trace, MeterFeatures] | None = None
        self._attacks: dict[tuple[str, bytes], RegressionAttack] = {}

    def fit_controls(self) -> None:
        """Fit now what ``timing`` and ``daily`` would fit at first use, for every defence."""
        self.timing()
        self.daily()

    def timing(
        self, protected: Trace | None = None, adaptive: AdaptiveAttacker | None = None
    ) -> Finding:
        """With ``adaptive``, the score is that of whichever attacker recovers more."""
        meter_features, days = self._prepare_features(protected)
        if needs := self._describe_missing_data(days, TIMING_DAYS, HOUR_S):
            return Finding.from_missing_data(*_TIMING, needs)
        attack = self._get_hourly_attack(days)
        if protected is None or meter_features is None:
            return attack.build_finding(*_TIMING, None, attack.score_explained)
        view = self._build_hourly_view(protected, meter_features)
        prediction, baseline = attack.predict_retrained(view), attack.without_meter
        finding = attack.build_finding(*_TIMING, view, attack.score_explained, prediction)
        home, rows = self._home, attack.rows
        if adaptive is not None:
            simulated, control = adaptive.predict_held_out(home, protected, attack.halves)
            control = attack.blend_predictions(baseline, control[rows])
            simulated = attack.blend_predictions(prediction, simulated[rows], control)
            finding = replace(finding, attack=ADAPTIVE)
            if (score := attack.score_explained(simulated, control)).value > finding.headline.value:
                prediction, baseline = simulated, control
                finding = replace(finding, protected=score)
        delay_s, is_copy = meter_features.estimate_delay_s(home.load, rows)
        aligned_w = meter_features.compute_delayed_w(delay_s := delay_s * is_copy)
        scored = ScoredHours(
            self._hours.day[rows],
            self._hours.hour[rows],
            home.load.mean_w[rows],
            np.where(np.isnan(aligned_w), meter_features.filled_w, aligned_w)[rows],
            home.public.resample_w(self._hours)[rows],
            prediction,
            baseline,
        )
        return replace(finding, hotspots=scored.find_hotspots(), delay_s=delay_s)

    def daily(self, protected: Trace | None = None) -> Finding:
        meter_features, days = self._prepare_features(protected)
        if needs := self._describe_missing_data(days, DAILY_DAYS, 24 * HOUR_S):
            return Finding.from_missing_data(*_DAILY, needs)
        attack = self._get_daily_attack("daily", self._home.day_mean_w, days)
        view = self._build_daily_view(meter_features, "daily") if meter_features else None
        finding = attack.build_finding(*_DAILY, view, attack.score_explained)
        return replace(finding, is_underpowered=bool(days.sum() < AMPLE_DAYS))

    def away(self, protected: Trace | None = None) -> Finding:
        """Return the share of the n likely away days that are among an attacker's top n."""
        meter_features, days = self._prepare_features(protected)
        away = detect_away_days(self._home.table)[days]
        if (
            not (needs := self._describe_missing_data(days, DAILY_DAYS, HOUR_S))
            and away.sum() < _MIN_AWAY_DAYS
        ):
            needs = describe_shortfall(f"{_MIN_AWAY_DAYS} likely away days to look for", away.sum())
        if needs:
            return Finding.from_missing_data(*_AWAY, needs)

        def score_recall(prediction: Floats) -> Estimate:
            picked = np.argsort(np.argsort(prediction, kind="stable")) < away.sum()
            return intervals.estimate_mean(np.flatnonzero(away), picked[away])

        attack = self._get_daily_attack("away", _compute_presence_w(self._home.table), days)
        view = self._build_daily_view(meter_features, "away") if meter_features else None
        finding = attack.build_finding(*_AWAY, view, score_recall)
        return replace(finding, is_underpowered=bool(days.sum() < AMPLE_DAYS))

    def _prepare_features(self, protected: Trace | None) -> tuple[MeterFeatures | None, Mask]:
        """Return the protected trace's features, and the mask of days that can be scored."""
        if protected is None:
            return None, self._home.table.is_complete
        if (cached := self._cached) is None or cached[0] is not protected:
            self._cached = cached = protected, self._home.build_meter_features(protected)
        meter_features = cached[1]
        return meter_features, self._home.table.is_complete & (
            np.bincount(self._home.day, ~np.isnan(meter_features.mean_w)) > 0
        )

    def _describe_missing_data(self, days: Mask, min_count: int, longest_step_s: int) -> str | None:
        if self._home.raw.step_s > longest_step_s:
            return f"a reading at least every {longest_step_s // HOUR_S} h"
        if days.sum() >= min_count:
            return None
        shared = (
            "" if days.sum() == self._home.table.is_complete.sum() else " that both traces cover"
        )
        return describe_shortfall(f"{min_count} days of readings", days.sum()) + shared

    def _align_w(self, meter_features: MeterFeatures, known_hours: Mask | None) -> Watts:
        if known_hours is None or meter_features is self._home.load:
            return meter_features.mean_w
        return meter_features.compute_delayed_w(
            meter_features.estimate_delay_s(self._home.load, known_hours)[0]
        )

    def _build_hourly_view(self, meter: Trace, meter_features: MeterFeatures) -> View:
        evidence = meter_features.build_hourly_features(self._home.three_days_w)
        if self._extra is not None:
            extra = self._extra(meter, self._hours)
            evidence = evidence.add_columns(np.where(np.isinf(extra), np.nan, extra))

        def view(rows: Mask, known: Mask | None) -> FeatureSet:
            aligned_w = self._align_w(meter_features, known)[rows]
            return evidence[rows].add_columns(aligned_w, compute_log_load(aligned_w))

        return view

    def _build_daily_view(self, meter_features: MeterFeatures, name: str) -> View:
        features = meter_features.build_daily_features()

        def view(rows: Mask, known: Mask | None) -> FeatureSet:
            hours = (
                None if known is None else known[self._home.day] & ~np.isnan(self._home.load.mean_w)
            )
            aligned_w = self._align_w(meter_features, hours)
            table = build_day_table(Trace(self._hours, aligned_w))
            daily_w = meter_features.compute_daily_means(aligned_w)
            presence_w = [_compute_presence_w(table)] if name == "away" else []
            own_w = np.column_stack([daily_w, compute_activity_w(table), *presence_w])
            return FeatureSet.from_columns([features, own_w, compute_log_load(own_w)])[rows]

        return view

    def _get_hourly_attack(self, days: Mask) -> RegressionAttack:
        if (key := ("timing", days.tobytes())) not in self._attacks:
            home = self._home
            rows, known = days[home.day] & ~np.isnan(home.load.mean_w), home.build_hourly_baseline()
            raw_view = self._build_hourly_view(home.raw, home.load)
            flat = self._build_hourly_view(
                home.flat_meter, home.build_meter_features(home.flat_meter)
            )
            self._attacks[key] = RegressionAttack(
                home.load.mean_w, home.day, rows, known, raw_view, flat
            )
        return self._attacks[key]

    def _get_daily_attack(self, name: str, target_w: Watts, days: Mask) -> RegressionAttack:
        if (key := (name, days.tobytes())) not in self._attacks:
            home = self._home
            raw_view = self._build_daily_view(home.load, name)
            flat = self._build_daily_view(home.build_meter_features(home.flat_meter), name)
            self._attacks[key] = RegressionAttack(
                target_w, np.arange(len(days)), days, home.build_daily_baseline(), raw_view, flat
            )
        return self._attacks[key]


def _compute_presence_w(hours: DayTable) -> Watts:
    """Return ``score_days`` on the regression's scale: lowest on the likeliest days away."""
    return np.asarray(_PRESENCE_W * np.exp(-score_days(hours) / 2))
