"""The report of the RL-BLH reproduction."""

import math
from collections.abc import Mapping

from loadveil.papers.claims import format_verdict_counts
from loadveil.papers.rl_blh import routine_changes
from loadveil.papers.rl_blh.learning import MIN_DOLLARS
from loadveil.papers.rl_blh.reproduction import RlBlhReproduction
from loadveil.papers.rl_blh.setting import CAPACITY_KWH, STATED_DAYS, WARM_UP_DAYS
from loadveil.papers.rl_blh.sweeps import MIN_DAYS, Sweeps, SweepScores
from loadveil.papers.seed_statistics import DayEstimate, SeedStatistic
from loadveil.report.blocks import Block, Details, Note, Page, Row, Section, Table, Tile
from loadveil.report.formatting import format_count, format_duration
from loadveil.report.papers import rl_blh_figures as figures
from loadveil.report.papers.claims import tabulate_claims

_WITHHELD = "withheld"


def build_rl_blh_page(result: RlBlhReproduction) -> Page:
    days, sweeps = result.days, result.sweeps
    sections = [Section("The claims", [build_claims_table(result), *map(Note, result.notes)])]
    sections.append(_build_figure_4(result))
    if sweeps is None:
        needs = Note(f"These need {MIN_DAYS} days with readings for 18 hours or more.")
        sections += [Section("Figures 5, 8 and 9", [needs]), _build_figures_6_and_7(result)]
    else:
        sections += [
            _build_figure_5(sweeps),
            _build_figures_6_and_7(result),
            *_build_figures_8_and_9(sweeps),
        ]
    return Page(
        "Does RL-BLH do what its paper says?",
        _summarise_result(result),
        [*sections, _build_section_8(result.routine_changes)],
        simulated=result.simulated,
        subtitle=f"Koo, Lin and Bagchi (2017), on {format_count(len(days), 'day')} in steps of "
        f"{format_duration(days.step_s)}, at ${days.daily_bill:.2f} a day",
        tiles=_build_tiles(result),
    )


def describe_verdict(result: RlBlhReproduction) -> str:
    home = "the simulated home" if result.simulated else "this home"
    form = "as published" if result.effort.skip_validation else "with policy validation"
    return (
        f"Of {len(result.claims)} claims, on {home} over {result.effort.seeds} seeds and {form}: "
        f"{format_verdict_counts(result.claims)}."
    )


def build_claims_table(result: RlBlhReproduction) -> Table:
    return tabulate_claims(
        result.claims,
        "SR is the mean daily saving, CC the size of the correlation of meter and load, and MI "
        "their mutual information. MI's bias is its value for shuffled days. Brackets hold the 95% "
        "interval over seeds; low-pass is deterministic, and has none.",
    )


def _summarise_result(result: RlBlhReproduction) -> list[str]:
    answer = [describe_verdict(result)]
    if (sweeps := result.sweeps) is not None:
        rl_blh, low_pass = sweeps.compared[CAPACITY_KWH], sweeps.low_pass[CAPACITY_KWH]
        saving = rl_blh.saving_ratio
        answer.append(
            f"With an ideal {CAPACITY_KWH} kWh battery the mean day's saving is "
            f"{saving.mean:z.1%}, and from {min(saving.values):z.1%} to {max(saving.values):z.1%} "
            f"by seed. The meter's correlation with the load is {rl_blh.correlation.mean:z.2f}, "
            f"against {low_pass.correlation.mean:z.2f} for low-pass."
        )
    return answer


def _build_tiles(result: RlBlhReproduction) -> list[Tile]:
    tiles = []
    if result.sweeps is not None:
        rl_blh = result.sweeps.compared[CAPACITY_KWH]
        tiles += [
            Tile("Saving at 5 kWh", f"{rl_blh.saving_ratio.mean:z.0%}", "paper: over 15%"),
            Tile(
                "MI at 5 kWh, eq. 20", f"{rl_blh.raw_information.mean:z.3f}", "paper: at most 0.015"
            ),
        ]
    for label, name in (("Converges on day", "both"), ("Day, without the heuristics", "neither")):
        day = float(result.learning[name].converged_day)
        value = _WITHHELD if math.isnan(day) else f"{DayEstimate(day):,.0f}"
        tiles.append(Tile(label, value, f"paper: {STATED_DAYS[name]:,}"))
    return tiles


def _format_statistic(statistic: SeedStatistic, format_spec: str) -> str:
    return _WITHHELD if math.isnan(statistic.mean) else format(statistic, format_spec)


def _build_figure_4(result: RlBlhReproduction) -> Section:
    opening = (
        f"Day {result.typical_day.number} of the run, with a 3 kWh battery and 10-minute pulses. "
        "Power costs three times as much in the shaded hours. In the paper, RL-BLH charges before "
        "them and shows nothing of the load's shape, while low-pass follows it."
    )
    return Section("Figure 4: a typical day", [opening, Row(figures.plot_day(result.typical_day))])


def _tabulate_scores(first_header: str, rows: Mapping[str, SweepScores]) -> Table:
    return Table(
        (
            first_header,
            "SR",
            "Off the whole bill",
            "$ a day",
            "CC",
            "MI, eq. 20",
            "MI less its bias",
        ),
        [
            (
                label,
                f"{item.saving_ratio:.1%}",
                f"{item.bill_saving.mean:z.1%}",
                f"{item.dollars.mean:z.2f}",
                f"{item.correlation:.3f}",
                f"{item.raw_information:.3f}",
                f"{item.information:.3f}",
            )
            for label, item in rows.items()
        ],
    )


def _build_figure_5(sweeps: Sweeps) -> Section:
    lines = {"RL-BLH": sweeps.compared, "Low-pass": sweeps.low_pass}
    rows = {f"{name}, {kwh} kWh": item for name in lines for kwh, item in lines[name].items()}
    blocks: list[Block] = [
        f"Pulses last 10 minutes, and the first {WARM_UP_DAYS} days are not scored. Bars are 95% "
        "intervals over seeds. The paper states a saving of over 15% at 5 kWh ($0.25 a day of a "
        "possible $0.70), a tenth of low-pass's correlation, and mutual information under 0.015.",
        Row(figures.plot_scores(lines, "Battery, kWh", stated=True)),
        Details("The values", [_tabulate_scores("Controller", rows)]),
        "The paper ran on days generated from a home's statistics. Here is the 5 kWh battery on "
        "such days, with each reading taken from the same time of a random day. Nothing lasts "
        "from one reading to the next, so there is far less to give away.",
        _tabulate_scores("On drawn days", sweeps.drawn),
    ]
    return Section("Figure 5: against low-pass", blocks)


def _build_figures_6_and_7(result: RlBlhReproduction) -> Section:
    labels = dict(figures.HEURISTICS)
    if not result.effort.skip_validation:
        labels["published"] = "Both, as published"
    rows = []
    for name, label in labels.items():
        curve = result.learning[name]
        stated = STATED_DAYS.get("both" if name == "published" else name)
        days = [_format_statistic(day, ",.0f") for day in (curve.settled_day, curve.converged_day)]
        ratios = [
            _format_statistic(ratio, ".1%") for ratio in (curve.early_saving, curve.late_saving)
        ]
        rows.append(
            (
                label,
                f"{stated:,}" if stated else "no number",
                *days,
                *ratios,
                _format_statistic(curve.late_dollars, ".2f"),
            )
        )
    headers = (
        *("Heuristics", "Paper's day", "Error settles", "Converges"),
        *("SR, first year", "SR, last year", "$ a day, last year"),
    )
    blocks: list[Block] = [
        f"Each seed draws {result.effort.learning_days:,} days from the home's statistics, for a "
        "5 kWh battery and 15-minute pulses. The terms of equation 23 cancel as it is printed, so "
        "their absolute values are summed. That error settles when it has made nine tenths of its "
        "fall, within the first half of the run. A low error need not mean a good policy, so a "
        f"learner has converged only if it also saves ${MIN_DOLLARS} a day in its last year.",
        Row(figures.plot_errors(result.learning)),
        Table(
            headers,
            rows,
            "Days are medians over seeds. The best pulse policy would save "
            f"${result.optimal_dollars.mean:.2f} a day.",
        ),
    ]
    return Section("Figures 6 and 7: learning, with the heuristics and without", blocks)


def _build_figures_8_and_9(sweeps: Sweeps) -> list[Section]:
    def build_section(
        title: str, message: str, points: Mapping[int, SweepScores], axis: str
    ) -> Section:
        table = _tabulate_scores(axis, {str(k): points[k] for k in points})
        charts = Row(figures.plot_scores({"RL-BLH": points}, axis))
        return Section(title, [message, charts, Details("The values", [table])])

    width = "With 5 kWh. In the paper, wider pulses save less and lower MI, and CC hardly moves."
    size = (
        "With 15-minute pulses. In the paper, a larger battery saves more and lowers CC, and MI "
        "hardly moves."
    )
    return [
        build_section("Figure 8: the width of a pulse", width, sweeps.by_pulse, "Pulse, minutes"),
        build_section(
            "Figure 9: the size of the battery", size, sweeps.by_capacity, "Battery, kWh"
        ),
    ]


def _build_section_8(changes: routine_changes.RoutineChanges) -> Section:
    routines = {
        "The routine stays": changes.unchanged,
        "It moves, and RL-BLH learns on": changes.learning,
        "It moves, and the weights are frozen": changes.frozen,
        "The new routine from day 1": changes.native,
    }
    days = {
        "A usual day": changes.usual_day,
        "An empty day": changes.empty_day,
        "The day after": changes.day_after,
    }
    moved = Table(
        ("A changed routine", "SR"),
        [(label, f"{statistic:.1%}") for label, statistic in routines.items()],
        f"Every load comes {routine_changes.SHIFT_HOURS} hours later in the day.",
    )
    empty = Table(
        ("Empty days", "Dollars saved"),
        [(label, f"{statistic:.2f}") for label, statistic in days.items()],
        f"On one day in {routine_changes.EMPTY_EVERY}, the home draws only its standby load.",
    )
    opening = (
        f"RL-BLH learns on {routine_changes.SETTLING_DAYS} of the home's days, drawn at random. "
        f"The home then changes, and the next {routine_changes.CHANGED_DAYS} days are scored."
    )
    return Section("Section VIII: when the home changes", [opening, Row([moved, empty])])
