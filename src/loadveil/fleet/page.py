"""The page for a fleet: the spread across homes, the worst of them, and the linkage attack."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from loadveil.attacks.linkage import MIN_HOMES_TO_RETRAIN
from loadveil.evaluation.findings import Finding
from loadveil.evaluation.linking import Linkage
from loadveil.fleet.execution.journal import REPORT_NOTICE, TABLE
from loadveil.fleet.results import Distribution, FleetResult
from loadveil.report.auditing.defence_sections import build_gauge, build_score_table
from loadveil.report.blocks import (
    AFTER,
    Block,
    Details,
    Figure,
    Note,
    Page,
    Section,
    Table,
    Tile,
    arrange_in_pairs,
    build_page,
)
from loadveil.report.formatting import format_count, format_percent

_TITLES = {
    "audit": "What these meters give away",
    "hide": "A battery in every home",
    "release": "How close the release is",
}
_MAX_FAILURES = 200
_MAX_BARS = 30
_ATTACKER_KNOWLEDGE = {
    "one_week": "The attacker holds every home's earlier raw weeks, and is shown one later week.",
    "all_weeks": "The same attacker is shown all the later weeks of one file together.",
    "insider": "The attacker already knows whose the earlier protected weeks are.",
    "bills": "The attacker holds every home's monthly energy, as a supplier does.",
}
_LINKAGE_RESULTS = {
    "one_week": "Given each home's earlier readings, {} traced {} of later weeks",
    "all_weeks": "Given each home's earlier readings, {} traced {} of whole files",
    "insider": "Given whose the earlier protected weeks are, {} traced {} of later weeks",
    "bills": "Given monthly bills, {} traced {} of whole files",
}


@build_page.register
def build_fleet_page(result: FleetResult) -> Page:
    varied = [spread for spread in result.distributions if spread.varies]
    figures = arrange_in_pairs(map(_build_histogram, varied))
    sections = (
        [Section("Homes that failed", build_failure_table(result.failures, TABLE))]
        if result.failures
        else []
    )
    if result.distributions:
        sections.append(Section("The spread across homes", [build_spread_table(result), *figures]))
    if worst := [_build_worst_table(spread) for spread in varied if spread.worst]:
        sections.append(Section("The worst homes", arrange_in_pairs(worst)))
    if result.linkage is not None:
        sections.append(
            Section("Can weeks be traced to their home?", _build_linkage_blocks(result.linkage))
        )
    tiles = [_build_tile(spread) for spread in result.distributions[:4]]

    return Page(
        _TITLES[result.command], summarise_fleet(result), sections, tiles=tiles, holds=REPORT_NOTICE
    )


def summarise_fleet(result: FleetResult) -> list[str]:
    return [
        result.headline,
        *([describe_linkage(result.linkage)] if result.linkage else []),
        *result.notes,
    ]


def describe_linkage(linkage: Linkage) -> str:
    """Describe each linkage attack, the strongest first."""
    week = linkage.one_week
    if week.needs:
        return f"Tracing weeks to their home needs {week.needs}."
    baseline = f"Guessing gives {week.without_meter.value:.1%}"
    if not any(finding.conclusive for finding in linkage.findings):
        return f"The linkage test is inconclusive: even raw weeks were not traced. {baseline}."
    strongest, *others = (
        _LINKAGE_RESULTS[name].format(
            "another" if rank else "the strongest attack", format_percent(finding.headline.value)
        )
        for rank, (name, finding) in enumerate(_rank_linkage_attacks(linkage))
    )
    bare = f", and raw weeks {format_percent(week.raw.value)}" * (week.protected is not None)
    return (f"{strongest} to the right home. {'. '.join(others)}. {baseline}{bare}.") + (
        f" With under {MIN_HOMES_TO_RETRAIN} homes the attacker cannot retrain, and may do worse."
        * (week.protected is not None and len(linkage.by_home) < MIN_HOMES_TO_RETRAIN)
    )


def _rank_linkage_attacks(linkage: Linkage) -> list[tuple[str, Finding]]:
    attacks = [(name, getattr(linkage, name)) for name in _ATTACKER_KNOWLEDGE]
    shown = [(name, finding) for name, finding in attacks if finding in linkage.findings]
    return sorted(shown, key=lambda item: -item[1].headline.value)


def build_spread_table(result: FleetResult) -> Table:
    headers = ["Figure", "Homes", "Least", "10th percentile", "Median", "90th percentile", "Most"]
    rows = [
        [
            spread.measure.label,
            f"{len(spread.homes):,}",
            *map(spread.measure.format_value, spread.quantiles.values()),
            f"{spread.mean:{spread.measure.spec}}",
        ]
        for spread in result.distributions
    ]
    caption = (
        "The mean's 95% interval comes from resampling homes. A home counts only where it has "
        "enough data for the figure. Every home's figures are in summary.csv."
    )
    return Table([*headers, "Mean"], rows, caption)


def _build_tile(spread: Distribution) -> Tile:
    text = {name: spread.measure.format_value(value) for name, value in spread.quantiles.items()}
    detail = f"median; {text['least']} to {text['most']}" if spread.varies else "in every home"
    return Tile(spread.measure.label, text["median"], detail)


def _build_histogram(spread: Distribution) -> Figure:
    measure = spread.measure
    bars = int(np.clip(2 * np.sqrt(len(spread.values)), 5, _MAX_BARS))
    homes, edges = np.histogram(spread.values, bars)
    spans = [
        f"{measure.format_value(low)} to {measure.format_value(high)}"
        for low, high in pairwise(edges)
    ]
    data = {
        "type": "bar",
        "x": (edges[:-1] + edges[1:]) / 2,
        "y": homes,
        "customdata": [
            f"{format_count(n, 'home')}: {index}"
            for n, index in zip(homes.tolist(), spans, strict=True)
        ],
        "marker": {"color": AFTER},
        "hovertemplate": "%{customdata}<extra></extra>",
    }
    layout = {
        "xaxis": {"tickformat": "~%" if "%" in measure.spec else "~g", "showgrid": False},
        "yaxis": {"title": {"text": "Homes"}} | ({"dtick": 1} if homes.max() < 6 else {}),
        "bargap": 0.06,
        "showlegend": False,
    }
    return Figure([data], layout, measure.label, measure.meaning, height_px=220)


def _build_worst_table(spread: Distribution) -> Table:
    rows = [[home, spread.measure.format_value(value)] for home, value in spread.worst.items()]
    if spread.tie_count:
        rows.append([f"and {format_count(spread.tie_count, 'more home')}", rows[-1][1]])
    return Table(["Home", spread.measure.label], rows)


def build_failure_table(failures: Mapping[str, str], file_name: str) -> list[Block]:
    rows = list(failures.items())
    more = f"The other {len(rows) - _MAX_FAILURES:,} are in {file_name}. "
    caption = more * (len(rows) > _MAX_FAILURES) + "Fix these and run the same command again."
    return [Table(["Home", "Reason"], rows[:_MAX_FAILURES], caption, text_columns=2)]


def _build_linkage_blocks(linkage: Linkage) -> list[Block]:
    if linkage.one_week.needs:
        return [Note(describe_linkage(linkage))]
    gauges = [
        build_gauge(finding.name, finding, _ATTACKER_KNOWLEDGE[name], "Guessing")
        for name, finding in _rank_linkage_attacks(linkage)
    ]
    scores = build_score_table(linkage.findings, linkage.one_week.protected is not None)
    return [
        f"The share matched to the right one of {format_count(len(linkage.by_home), 'home')}. "
        "A match undoes a pseudonym; what the file then tells is measured above.",
        *arrange_in_pairs(gauges),
        Details("All figures, with intervals and controls", [scores]),
    ]
