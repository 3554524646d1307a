"""Describe what a battery simulation assumed about the home, and its days away."""

from collections.abc import Sequence

from loadveil.evaluation.scoring.away_mode import AwayAudit
from loadveil.report.formatting import format_count, format_duration, format_money, format_percent
from loadveil.tariff import Tariff
from loadveil.trace import Trace


def describe_home(home: Trace, pass_through: Sequence[str]) -> list[str]:
    sentences = []
    if home.solar is not None:
        sentences.append("The solar output counts as public: the battery hides only the load.")
    elif home.export is not None and home.grid.sum_kwh(home.export) > 0:
        sentences.append(
            "The file has export but no solar column, so the battery was planned without the solar "
            "output. With that column it saves more."
        )
    if pass_through:
        sentences.append(
            f"The battery neither serves nor hides the {' or '.join(pass_through)} column, which "
            "shows on the meter. Set `pass_through` to none to include it."
        )
    return sentences


def describe_demand_windows(home: Trace, tariff: Tariff | None) -> list[str]:
    windows = [charge.window_minutes for charge in tariff.demand_charges] if tariff else []
    if not windows or home.step_s <= 60 * min(windows):
        return []
    return [
        f"The demand charge is for {min(windows)}-minute peaks, which readings "
        f"{format_duration(home.step_s)} apart average away: the real bill is at least this high."
    ]


def describe_away(away: AwayAudit | None, tariff: Tariff | None) -> list[str]:
    if away is None:
        return []
    result, cost = away.result, away.result.extra_cost_per_day
    price = (
        f", which costs {format_money(max(cost, 0), tariff)}" if tariff and cost is not None else ""
    )
    sentences = [
        f"Hiding {format_count(round(result.days), 'day')} away uses "
        f"{result.extra_kwh_per_day:.1f} kWh more on each{price}."
    ] * bool(result.extra_kwh_per_day)
    if result.hidden_hours is not None:
        duration = format_count(round(result.hidden_hours), "hour")
        remedy = "a larger dump load or daily limit" if result.extra_kwh_per_day else "a dump load"
        sentences.append(
            f"An absence stayed hidden for only {duration}, "
            f"until the battery was full: longer ones need {remedy}."
        )
    if away.after.needs:
        return [*sentences, f"Attacking the days away needs {away.after.needs}."]
    before, after = (format_percent(item.headline.value) for item in (away.before, away.after))
    chance = format_percent(away.after.without_meter.value)
    return [
        *sentences,
        f"An attacker spots {before} of all the likely days away behind the battery alone, and "
        f"{after} with away mode. The calendar alone gives {chance}.",
    ]
