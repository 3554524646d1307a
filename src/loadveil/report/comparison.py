"""The page for a comparison of controllers and battery sizes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from loadveil.evaluation.comparison import Comparison
from loadveil.evaluation.findings import Finding
from loadveil.evaluation.leaks import ADAPTIVE
from loadveil.evaluation.offers import Option
from loadveil.evaluation.recommendation import recommend_option
from loadveil.report import recommendation
from loadveil.report.auditing.summary import describe_attacker
from loadveil.report.blocks import PALETTE, Block, Details, Figure, Note, Page, Row, Section, Table
from loadveil.report.formatting import format_extent, format_money, format_percent

_QUESTION = "Which battery should I buy?"
_LEAKS = "The leaks are the shares of the hour-by-hour and day-to-day patterns that were recovered."


class _Axis(NamedTuple):
    title: str
    value: Callable[[Option], float | None]
    tickformat: str = ".2~%"


_SIZE = _Axis("Battery size (kWh)", lambda option: option.capacity_kwh, "~g")
_SAVING = _Axis("Saved on the bill", lambda option: option.saving)
_TIMING = _Axis("Hour-by-hour leak", lambda option: max(option.timing.headline.value, 0))
_DAILY = _Axis("Day-to-day leak", lambda option: max(option.daily.headline.value, 0))


def build_comparison_page(result: Comparison) -> Page:
    methods = dict.fromkeys(option.method for option in result.options)
    description_rows = [
        [method, result.descriptions.get(method) or "Your own controller."] for method in methods
    ]
    controllers: list[Block] = [
        f"Each battery is simulated, with a {result.battery.max_power_kw:g} kW inverter and a "
        f"round trip that is {result.battery.efficiency:.0%} efficient. A controller is its "
        "software.",
        Table(["Controller", "What it does"], description_rows, text_columns=2),
    ]
    sections = [
        Section("The choice", _build_choice_blocks(result)),
        Section("The controllers", controllers),
    ]
    return Page(
        _QUESTION,
        recommendation.summarise_comparison(result),
        sections,
        subtitle=format_extent(result.home.grid),
    )


def build_choice_section(result: Comparison) -> Section:
    """The comparison as part of another page."""
    return Section(
        _QUESTION,
        [" ".join(recommendation.summarise_comparison(result)), *_build_choice_blocks(result)],
    )


def _build_choice_blocks(result: Comparison) -> list[Block]:
    sizes = sorted({option.capacity_kwh for option in result.options})
    by_size = [
        recommend_option([o for o in result.options if o.capacity_kwh == size]) for size in sizes
    ]
    blocks: list[Block] = [" ".join(recommendation.explain_choice(result))]
    if best := [option for option in by_size if option]:
        caption = f"The best controller for each size that pays. {_LEAKS}"
        blocks.append(_build_table(result, best, caption, is_brief=True))
    if figures := _build_figures(result):
        blocks.append(Row(figures))
    blocks.append(Details("Every controller at every size", [build_option_table(result)]))
    return [*blocks, *map(Note, describe_left_out(result))]


def describe_left_out(result: Comparison) -> list[str]:
    return [f"Left out: {reason}" for reason in result.left_out]


def build_option_table(result: Comparison) -> Table:
    caption = (
        f"{_LEAKS} “Of the limit” sets the saving after wear against perfect foresight's. "
        "“Exposed” is the time in which the battery could not hold the level asked for."
    )
    return _build_table(result, result.options, caption, is_brief=False)


def _build_table(
    result: Comparison, options: Sequence[Option], caption: str, is_brief: bool
) -> Table:
    columns: dict[str, Callable[[Option], str]] = {
        "Size": lambda o: f"{o.capacity_kwh:g}\N{NO-BREAK SPACE}kWh",
        "Controller": lambda o: o.method,
    }
    if tariff := result.tariff:
        columns["Saved a year"] = lambda o: format_money(o.yearly_saving or 0, tariff, 0)
        if options[0].payback_years is not None:
            columns["Price"] = lambda o: format_money(o.price or 0, tariff, 0)
            columns["Pays back in"] = recommendation.format_payback
    columns["Hourly leak"] = lambda o: _format_leak(o.timing)
    if any(option.timing.attack == ADAPTIVE for option in result.options):
        columns["Attacker"] = lambda o: "adaptive" if o.timing.attack == ADAPTIVE else "default"
    columns["Daily leak"] = lambda o: _format_leak(o.daily)
    if tariff and not is_brief:
        columns["Saving"] = lambda o: _format_signed(o.saving)
        columns["Of the limit"] = lambda o: _format_signed(o.share_of_limit)
        columns["Wear a year"] = lambda o: format_money(o.yearly_wear or 0, tariff, 0)
    if not is_brief:
        columns["Cycles a year"] = lambda o: f"{o.yearly_cycles:.0f}"
        columns["Exposed a day"] = lambda o: f"{o.exposed_minutes_a_day:.0f} min"
    best = result.recommendation
    caption = " ".join([caption, *describe_attacker([option.timing for option in result.options])])
    rows = [[cell(option) for cell in columns.values()] for option in options]
    marked = [row for row, option in enumerate(options) if option is best]
    return Table(list(columns), rows, caption, marked, text_columns=2)


def _format_leak(leak: Finding) -> str:
    return "unclear" if leak.verdict == "inconclusive" else format_percent(leak.headline.value)


def _format_signed(share: float | None) -> str:
    return "n/a" if share is None else f"{share:z.0%}"


def _build_figures(result: Comparison) -> list[Figure]:
    first, figures = result.options[0], []
    has_sizes = any(option.capacity_kwh != first.capacity_kwh for option in result.options)
    if first.saving is not None and first.timing.conclusive:
        caption = "Higher and further left is better."
        caption += " A larger dot is a larger battery." * has_sizes
        figures.append(_build_chart(result, _TIMING, _SAVING, "Saving against leak", caption))
    elif not has_sizes:
        return []
    elif first.saving is not None:
        figures.append(_build_chart(result, _SIZE, _SAVING, "Saving by size", "Higher is better."))
    elif first.timing.conclusive:
        figures.append(_build_chart(result, _SIZE, _TIMING, "Hiding the hours", "Lower is better."))
    if first.daily.conclusive and has_sizes:
        caption = "Lower is better. Hiding a quiet day means storing what it did not use."
        figures.append(_build_chart(result, _SIZE, _DAILY, "Hiding the days", caption))
    return figures


def _build_chart(result: Comparison, x: _Axis, y: _Axis, title: str, caption: str) -> Figure:
    sizes = sorted({option.capacity_kwh for option in result.options})
    lines, hover = [], f"%{{text}}<br>{x.title}: %{{x}}<br>{y.title}: %{{y}}<extra></extra>"
    for index, method in enumerate(dict.fromkeys(option.method for option in result.options)):
        options = [option for option in result.options if option.method == method]
        marker_sizes = [8 + 9 * option.capacity_kwh / sizes[-1] for option in options]
        lines.append(
            {
                "name": method,
                "x": [x.value(option) for option in options],
                "y": [y.value(option) for option in options],
                "text": [f"{method}, {option.capacity_kwh:g} kWh" for option in options],
                "mode": "lines+markers",
                "line": {"color": PALETTE[index % len(PALETTE)], "width": 1.5},
                "marker": {
                    "size": marker_sizes,
                    "opacity": 0.8,
                    "line": {"color": "#fff", "width": 1},
                },
                "hovertemplate": hover,
            }
        )
    x_axis, y_axis = (
        {"title": {"text": axis.title}, "tickformat": axis.tickformat, "rangemode": "tozero"}
        for axis in (x, y)
    )
    ticks = {"tickvals": sizes, "rangemode": "normal"} if x is _SIZE else {}
    layout = {"xaxis": x_axis | ticks, "yaxis": y_axis, "showlegend": True}
    return Figure(lines, layout, title, caption, 340 + 10 * len(lines))
