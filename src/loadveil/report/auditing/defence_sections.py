"""The part of an audit's page that shows what the attacks recovered."""

import math
from collections.abc import Sequence
from dataclasses import replace

from loadveil.evaluation.auditing import Audit, Defence
from loadveil.evaluation.findings import Finding, Verdict
from loadveil.evaluation.leaks import AMPLE_DAYS
from loadveil.metrics.dependence import MIN_DAYS
from loadveil.report.auditing.summary import (
    NOTABLE_CHANCE,
    describe_attacker,
    select_notable_hotspots,
)
from loadveil.report.blocks import (
    AFTER,
    BEFORE,
    MUTED,
    Bar,
    Block,
    Gauge,
    Note,
    Row,
    Table,
    Tile,
    Tone,
)
from loadveil.report.formatting import format_money, format_percent

_TONES: dict[Verdict, Tone] = {"exposed": "bad", "reduced": "mixed", "little recovered": "good"}


def build_tiles(audit: Audit, defence: Defence) -> list[Tile]:
    def build_tile(label: str, finding: Finding, detail: str) -> Tile:
        if finding.verdict == "inconclusive":
            return Tile(label, "?", "inconclusive")
        if hotspots := select_notable_hotspots(finding):
            worst = max(hotspot.score.value for hotspot in hotspots)
            detail += f" on average, and {format_percent(worst)} at worst"
        chance = finding.without_meter.value
        by_chance = f", chance {format_percent(chance)}" * (chance >= NOTABLE_CHANCE)
        detail += f" (bare meter {format_percent(finding.raw.value)}{by_chance})"
        return Tile(
            label, format_percent(finding.headline.value), detail, _select_tone(finding, defence)
        )

    specifications = [
        ("Hour-by-hour pattern", audit.timing, "recovered"),
        ("Day-to-day pattern", audit.daily, "recovered"),
        ("Large switchings", defence.steps, "show"),
    ]
    tiles = [build_tile(*item) for item in specifications if not item[1].needs]
    if (saving := defence.saving) and saving.share is not None:
        tone: Tone = "good" if saving.share >= 0.005 else "plain"
        was, now = (
            format_money(bill, saving.tariff) for bill in (saving.bill_without, saving.bill_with)
        )
        tiles.append(Tile("Saved on the bill", f"{saving.share:z.0%}", f"{was} became {now}", tone))
    return tiles


def _select_tone(finding: Finding, defence: Defence | None) -> Tone:
    """Return the verdict's tone, but never "good" if the protected file is mismatched."""
    tone = _TONES.get(finding.verdict, "plain")
    return "plain" if tone == "good" and defence and defence.mismatch else tone


def build_gauge(
    title: str, finding: Finding, caption: str, control: str = "Routine alone"
) -> Gauge:
    if finding.needs:
        return Gauge(title, [], finding.verdict, caption=f"This needs {finding.needs}.")
    scores = [("Bare meter", finding.raw, BEFORE), ("Protected", finding.protected, AFTER)]
    scores += [
        (f"Worst {hotspot.dimension}", hotspot.score, AFTER)
        for hotspot in select_notable_hotspots(finding)
    ]
    if finding.without_meter.value >= 0.005:
        scores.append((control, finding.without_meter, MUTED))
    bars = [
        Bar(label, max(0, score.value), format_percent(score.value), colour)
        for label, score, colour in scores
        if score is not None
    ]
    if finding.verdict == "inconclusive" and finding.conclusive:
        caption += " There are too few days for a low score to mean anything."
    elif finding.verdict == "inconclusive":
        caption += " The attack did not clearly beat guessing even on the bare meter."
    return Gauge(title, bars, finding.verdict, _TONES.get(finding.verdict, "plain"), caption)


def build_leak_blocks(audit: Audit, defence: Defence | None) -> list[Block]:
    timing = "The timing leak: what the meter tells of each hour's use, beyond the time of day."
    daily = "The daily leak: what the meter tells of each day's total, beyond the calendar."
    if defence is not None and defence.stored_kwh is not None:
        daily += " A battery cannot store a holiday's worth of energy."
    gauges = [
        build_gauge("What happens when", audit.timing, timing),
        build_gauge("Busy and quiet days", audit.daily, daily),
    ]
    if defence is None:
        return [Row(gauges)]
    away = "The share of the likely days away that the attacker picked out. "
    away += "Without the meter, it has the calendar and the monthly totals."
    steps = "The share of jumps of 500 W or more, such as a kettle's, that move the meter too."
    gauges.append(build_gauge("Days away", defence.away, away, "Without meter"))
    gauges.append(build_gauge("Large switchings", defence.steps, steps, "By chance"))
    findings = audit.timing, audit.daily, defence.away, defence.steps
    gauges = [
        replace(gauge, tone=_select_tone(finding, defence))
        for gauge, finding in zip(gauges, findings, strict=True)
    ]
    introduction = (
        "The attacker knows the defence. It learns from weeks in which it is shown the truth, and "
        "is scored on other weeks. A shorter bar is better, but a cleverer attack may find more."
    )
    days = min(int(audit.observation.hours.is_complete.sum()), round(audit.scored_span.days))
    if days >= AMPLE_DAYS or audit.timing.needs:
        return [introduction, Row(gauges)]
    caveat = f"With only {days} days to learn from, an attacker finds less than it would in a year."
    return [introduction, Row(gauges), Note(caveat)]


def build_labelled_blocks(audit: Audit) -> list[Block]:
    """Occupancy and appliances, where the trace says what was true."""
    gauges = []
    if audit.occupancy:
        caption = "How well a trained attacker tells in from out (MCC: 0% is a coin toss)."
        gauges.append(build_gauge("Whether anyone is in", audit.occupancy[0], caption))
    if audit.appliances:
        caption = "How well a trained attacker tells when each is on (F1: “always off” gets 0%)."
        gauges.append(build_gauge("Which appliance is on", audit.appliances[0], caption))
    blocks: list[Block] = [
        "This file also records what was really happening, so these attacks can be scored.",
        Row(gauges),
    ]
    if appliance_findings := audit.appliances[1:]:
        headers = ["Appliance", "Verdict", "Bare meter", "Protected", "Routine alone"]
        rows = [
            [
                finding.name.replace("_", " "),
                f"needs {finding.needs}" if finding.needs else finding.verdict,
                *(
                    format_percent(math.nan if score is None else score.value)
                    for score in (finding.raw, finding.protected, finding.without_meter)
                ),
            ]
            for finding in appliance_findings
        ]
        if audit.defence is None:
            for row in (headers, *rows):
                del row[3]
        blocks.append(Table(headers, rows, text_columns=2))
    return blocks


def build_score_table(findings: Sequence[Finding], protected: bool) -> Table:
    """Every finding with its interval and controls."""
    roles = {"Raw": "raw", "Without the meter": "without_meter"}
    if protected:
        roles |= {"Protected": "protected", "Protected, not retrained": "unaware"}
    rows = []
    for finding in findings:
        scores = [None if finding.needs else getattr(finding, role) for role in roles.values()]
        verdict = f"needs {finding.needs}" if finding.needs else finding.verdict
        rows.append([finding.name, verdict, *("" if s is None else f"{s:.2f}" for s in scores)])
    caption = (
        "Higher means more recovered. Brackets hold 95% intervals from resampling days. A leak is "
        "1 - (squared error with the meter) / (that without), so a misled attacker scores below 0."
    )
    caption = " ".join([caption, *describe_attacker(findings)])
    return Table(["Attack", "Verdict", *roles], rows, caption, text_columns=2)


def build_paper_table(defence: Defence) -> Table:
    information = defence.mutual_information
    rows = [["Correlation with the load (CC)", f"{defence.correlation:.3f}"]]
    if math.isnan(information.measured):
        rows.append(["Mutual information (MI)", f"needs {MIN_DAYS} days of varying load"])
    else:
        rows += [
            [f"Mutual information (MI), {information.bins} bins", f"{information.measured:.3f}"],
            ["The same with the days shuffled, which is bias", f"{information.shuffled:.3f}"],
            ["Their difference", f"{information.excess:.3f}"],
        ]
    caption = "The figures of the RL-BLH paper (Koo, Lin and Bagchi, 2017)."
    return Table(["Figure", "Protected"], rows, caption)
