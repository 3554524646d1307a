"""Each claim of Koo et al. (2017), with its stated value and the rule that its wording gives."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from loadveil.battery.rl_blh.learner import FEATURES
from loadveil.metrics.intervals import Estimate
from loadveil.papers.claims import Claim, Rule
from loadveil.papers.rl_blh.learning import (
    FIRST_YEAR_DAYS,
    LAST_YEAR_DAYS,
    SLOW_DAYS,
    Curve,
    get_min_run_days,
)
from loadveil.papers.rl_blh.routine_changes import RoutineChanges
from loadveil.papers.rl_blh.setting import (
    CAPACITY_KWH,
    PAPER,
    STATED_DAYS,
    STATED_DOLLARS,
    STATED_INFORMATION,
    STATED_SAVING,
)
from loadveil.papers.rl_blh.sweeps import MIN_DAYS, PLOTTED_KWH, Sweeps, SweepScores
from loadveil.papers.seed_statistics import (
    SeedStatistic,
    average_statistics,
    compute_trend,
    list_steps,
)

_INFORMATION_FORMS = {"raw_information": "eq. 20", "information": "less its bias"}
_METRICS = {  # label, format, and the largest change that counts as none
    "saving_ratio": ("SR", ".1%", 0.01),
    "correlation": ("CC", ".3f", 0.05),
    "raw_information": ("MI", ".4f", 0.005),
    "information": ("MI", ".4f", 0.005),
}

type _Trend = Literal["rises", "falls", "is flat"]
type _Points = Mapping[int, SweepScores]
type _Measurement = tuple[Claim, Callable[[Sweeps], SeedStatistic]]
"""A claim without an estimate, and the function that computes its statistic."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """The statistics that the claims are judged on. ``sweeps`` is None for too short a file."""

    sweeps: Sweeps | None
    learning: dict[str, Curve]
    optimal_dollars: SeedStatistic
    routine_changes: RoutineChanges


def judge_claims(evidence: Evidence) -> list[Claim]:
    """Return every claim in the paper's order. One that the run cannot measure is withheld."""

    def judge_sweeps(measurements: Iterator[_Measurement]) -> list[Claim]:
        if (sweeps := evidence.sweeps) is None:
            reason = f"needs {MIN_DAYS} days"
            return [replace(claim, withheld_reason=reason) for claim, _ in measurements]
        return [
            replace(claim, estimate=measure(sweeps).estimate) for claim, measure in measurements
        ]

    return [
        *judge_sweeps(_list_comparison_claims()),
        *judge_sweeps(_list_drawn_day_claims()),
        *_judge_convergence_claims(evidence.learning),
        *_judge_saving_claims(evidence.learning, evidence.optimal_dollars),
        *judge_sweeps(_list_trend_claims()),
        *_judge_discussion_claims(evidence.routine_changes),
    ]


def _get_metric(points: _Points, name: str) -> dict[int, SeedStatistic]:
    """Return ``name`` at each point. A negative correlation leaks as much as a positive one."""
    statistics: dict[int, SeedStatistic] = {x: getattr(item, name) for x, item in points.items()}
    return {x: abs(item) if name == "correlation" else item for x, item in statistics.items()}


def _average_metric(points: _Points, name: str) -> SeedStatistic:
    return average_statistics(_get_metric(points, name).values())


def _list_comparison_claims() -> Iterator[_Measurement]:
    """Figures 4 and 5."""
    yield (
        Claim(
            "Fig. 4a",
            "Charges off-peak, and discharges at the peak",
            "",
            Rule("$ a day at 3 kWh", ".3f", 0),
        ),
        lambda sweeps: sweeps.compared[PLOTTED_KWH].dollars,
    )
    yield (
        Claim(
            "Fig. 4b", "Low-pass clearly follows the load", "", Rule("its CC at 3 kWh", ".3f", 0.1)
        ),
        lambda sweeps: sweeps.low_pass[PLOTTED_KWH].correlation,
    )
    yield (
        _state_correlation_claim("Fig. 5a"),
        lambda sweeps: _compute_excess_correlation(sweeps.compared, sweeps.low_pass),
    )

    def compute_excess_information(name: str, sweeps: Sweeps) -> SeedStatistic:
        return _average_metric(sweeps.compared, name) - _average_metric(sweeps.low_pass, name)

    def find_highest_information(name: str, sweeps: Sweeps) -> SeedStatistic:
        return max(_get_metric(sweeps.compared, name).values(), key=float)

    excess = Rule("MI less low-pass's", ".3f", 0, STATED_INFORMATION)
    for name, form in _INFORMATION_FORMS.items():
        statement = f"MI is slightly above low-pass's ({form})"
        yield Claim("Fig. 5b", statement, "", excess), partial(compute_excess_information, name)
    for name, form in _INFORMATION_FORMS.items():
        yield _state_information_claim("Fig. 5b", form), partial(find_highest_information, name)
    yield _state_saving_claim("Fig. 5c"), lambda sweeps: sweeps.compared[CAPACITY_KWH].saving_ratio
    yield (
        Claim(
            "Fig. 5c",
            "Saves $0.25 a day at 5 kWh",
            f"${STATED_DOLLARS}",
            Rule("$ a day", ".3f", STATED_DOLLARS),
        ),
        lambda sweeps: sweeps.compared[CAPACITY_KWH].dollars,
    )
    yield _state_trend_claim(
        "Fig. 5c", "A larger battery saves more", "compared", "saving_ratio", "rises"
    )
    yield (
        Claim(
            "Fig. 5c", "Low-pass's saving can be negative", "", Rule("its lowest SR", ".1%", high=0)
        ),
        lambda sweeps: min(_get_metric(sweeps.low_pass, "saving_ratio").values(), key=float),
    )


def _list_drawn_day_claims() -> Iterator[_Measurement]:
    """Figure 5 at 5 kWh, on days generated as the paper's were."""
    source = "Fig. 5, drawn days"

    def get_drawn_metric(name: str, sweeps: Sweeps) -> SeedStatistic:
        statistic: SeedStatistic = getattr(sweeps.drawn["RL-BLH"], name)
        return statistic

    yield (
        _state_correlation_claim(source),
        lambda sweeps: _compute_excess_correlation(
            *({CAPACITY_KWH: sweeps.drawn[name]} for name in ("RL-BLH", "Low-pass"))
        ),
    )
    for name, form in _INFORMATION_FORMS.items():
        yield _state_information_claim(source, form), partial(get_drawn_metric, name)
    yield _state_saving_claim(source), partial(get_drawn_metric, "saving_ratio")


def _state_correlation_claim(source: str) -> Claim:
    rule = Rule("CC less a tenth of low-pass's", ".3f", high=0)
    return Claim(source, "CC is an order of magnitude below low-pass's", "a tenth", rule)


def _compute_excess_correlation(own: _Points, low_pass: _Points) -> SeedStatistic:
    """A difference, since a ratio has no useful interval where low-pass's CC is near 0."""
    return _average_metric(own, "correlation") - _average_metric(low_pass, "correlation") * 0.1


def _state_information_claim(source: str, form: str) -> Claim:
    rule = Rule("highest MI", ".3f", high=STATED_INFORMATION)
    return Claim(source, f"MI is at most 0.015 ({form})", str(STATED_INFORMATION), rule)


def _state_saving_claim(source: str) -> Claim:
    rule = Rule("SR", ".1%", STATED_SAVING)
    return Claim(source, "Saves over 15% at 5 kWh", f"{STATED_SAVING:.0%}", rule)


def _state_trend_claim(
    source: str, statement: str, figure: str, name: str, trend: _Trend
) -> _Measurement:
    """A rise or a fall must show between all neighbouring points. A flat line may be noisy."""
    label, format_spec, tolerance = _METRICS[name]
    rules = {
        "rises": Rule(f"worst step in {label}", format_spec, low=0),
        "falls": Rule(f"worst step in {label}", format_spec, high=0),
        "is flat": Rule(f"fitted change in {label}", format_spec, -tolerance, tolerance),
    }

    def measure_trend(sweeps: Sweeps) -> SeedStatistic:
        points = _get_metric(getattr(sweeps, figure), name)
        if trend == "is flat":
            return compute_trend(points)
        return (min if trend == "rises" else max)(list_steps(points), key=float)

    return Claim(source, statement, "", rules[trend]), measure_trend


def _list_trend_claims() -> Iterator[_Measurement]:
    """Figures 8 and 9."""
    yield _state_trend_claim(
        "Fig. 8a", "Wider pulses save less", "by_pulse", "saving_ratio", "falls"
    )
    for name, form in _INFORMATION_FORMS.items():
        yield _state_trend_claim(
            "Fig. 8b", f"Wider pulses lower MI ({form})", "by_pulse", name, "falls"
        )
    yield _state_trend_claim(
        "Fig. 8b", "Pulse width hardly changes CC", "by_pulse", "correlation", "is flat"
    )
    yield _state_trend_claim(
        "Fig. 9a", "A larger battery saves more", "by_capacity", "saving_ratio", "rises"
    )
    yield _state_trend_claim(
        "Fig. 9b", "A larger battery lowers CC", "by_capacity", "correlation", "falls"
    )
    for name, form in _INFORMATION_FORMS.items():
        statement = f"Battery size hardly changes MI ({form})"
        yield _state_trend_claim("Fig. 9b", statement, "by_capacity", name, "is flat")


def _withhold_if_short(claim: Claim, curves: Mapping[str, Curve], min_days: int) -> Claim:
    if curves["both"].day[-1] >= min_days:
        return claim
    reason = f"needs {min_days:,} learning days"
    return replace(claim, estimate=Estimate(math.nan), withheld_reason=reason)


def _judge_convergence_claims(curves: Mapping[str, Curve]) -> Iterator[Claim]:
    """Figures 6 and 7. The paper's own test looks at the error alone."""
    fast, slow = Rule("day", ",.0f", 1, STATED_DAYS["both"]), Rule("day", ",.0f", *SLOW_DAYS)
    sooner = Rule("day", ",.0f", high=SLOW_DAYS[0])
    rows = (
        ("Fig. 6", "Converges in 10 days with both heuristics", "both", "converged_day", fast),
        ("Fig. 6", "Converges in about 1,500 days with neither", "neither", "converged_day", slow),
        ("Fig. 6", "With neither, the error alone settles by then", "neither", "settled_day", slow),
        ("Fig. 7", "Converges in 10 days with reuse alone", "reuse", "converged_day", fast),
        ("Fig. 7", "Synthetic days alone speed it up", "synthetic", "converged_day", sooner),
    )
    for source, statement, name, field, rule in rows:
        stated = f"{STATED_DAYS[name]:,} days" if name in STATED_DAYS else ""
        claim = Claim(source, statement, stated, rule, getattr(curves[name], field).estimate)
        yield _withhold_if_short(claim, curves, get_min_run_days(name))


def _judge_saving_claims(curves: Mapping[str, Curve], optimal: SeedStatistic) -> Iterator[Claim]:
    """Figure 7 in the first year and the last, and the optimality that sections I and X claim."""
    years = (("first", "early_saving", FIRST_YEAR_DAYS), ("last", "late_saving", LAST_YEAR_DAYS))
    for year, field, min_days in years:
        saving = {name: getattr(curve, field) for name, curve in curves.items()}
        alone = saving["reuse"], saving["synthetic"]
        gains = {
            "Each heuristic alone saves more than neither": min(alone, key=float)
            - saving["neither"],
            "Both together save the most": saving["both"]
            - max(*alone, saving["neither"], key=float),
        }
        for statement, gain in gains.items():
            rule = Rule("smallest gain in SR", ".1%", 0)
            claim = Claim("Fig. 7", f"{statement} ({year} year)", "", rule, gain.estimate)
            yield _withhold_if_short(claim, curves, min_days)
    rule = Rule("last year's share of the optimum", ".0%", 0.9)
    for name, form in (("both", ""), ("published", " (as published)")):
        if name == "both" or curves[name] is not curves["both"]:
            share = (curves[name].late_dollars / optimal).estimate
            claim = Claim("Sec. X", f"Learns the optimal saving{form}", "", rule, share)
            yield _withhold_if_short(claim, curves, LAST_YEAR_DAYS)


def _judge_discussion_claims(changes: RoutineChanges) -> Iterator[Claim]:
    """Section VIII."""
    weight_count = SeedStatistic.from_values([FEATURES * PAPER.levels])
    rows = (
        ("Has 40 weights to learn", "40", Rule("count", ".0f", 40, 40), weight_count),
        ("Still saves after the routine changes", "", Rule("SR", ".1%", 0), changes.learning),
        (
            "Further learning helps after the change",
            "",
            Rule("gain in SR", ".1%", 0),
            changes.learning - changes.frozen,
        ),
        (
            "An empty day saves less, or loses",
            "",
            Rule("$ gained", ".2f", high=0),
            changes.empty_day - changes.usual_day,
        ),
        (
            "The next day saves more",
            "",
            Rule("$ gained", ".2f", 0),
            changes.day_after - changes.usual_day,
        ),
    )
    for statement, stated, rule, statistic in rows:
        yield Claim("Sec. VIII", statement, stated, rule, statistic.estimate)
