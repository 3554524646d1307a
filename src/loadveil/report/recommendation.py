"""Describe a comparison's recommendation in plain sentences."""

import math

from loadveil.evaluation.comparison import Comparison
from loadveil.evaluation.findings import LITTLE_SHARE
from loadveil.evaluation.offers import Offer, Option
from loadveil.evaluation.recommendation import PrivacyCost
from loadveil.grid import DAY_S, YEAR_DAYS
from loadveil.report.formatting import format_duration, format_money, format_percent
from loadveil.report.simulation import describe_away, describe_demand_windows, describe_home
from loadveil.tariff import Tariff


def summarise_comparison(result: Comparison) -> list[str]:
    best, first, tariff = result.recommendation, result.options[0], result.tariff
    if best is not None:
        sentences = [
            f"Of those tried, the best fit is {_format_option(best)}.",
            *_describe_leaks(best),
        ]
        sentences += _describe_saving(best, tariff, result.offer) if tariff else []
    elif tariff is not None:
        sentences = [_explain_no_purchase(result, tariff)]
    else:
        sentences = ["These readings do not settle which battery is best."]
    if tariff and (upgrade := result.more_privacy):
        basis = "wear" if upgrade.option.price is None else "purchase price"
        sentences.append(
            f"{'More privacy' if best else 'Privacy'} would cost about "
            f"{format_money(max(upgrade.yearly_cost, 0), tariff, 0)} a year, {basis} "
            f"included: with {_format_option(upgrade.option)}, these attacks recovered "
            f"{format_percent(upgrade.option.leak)} of the hour-by-hour pattern."
        )
    if tariff and (cost := result.privacy_cost):
        sentences.append(_describe_privacy_cost(cost, tariff))
    sentences += describe_away(result.away, tariff)
    sentences += describe_home(result.home, result.pass_through)
    sentences += describe_demand_windows(result.home, tariff)
    if first.timing.needs:
        sentences.append(f"Privacy was not weighed: that needs {first.timing.needs}.")
    elif first.daily.needs:
        sentences.append(f"The day-to-day leak needs {first.daily.needs}.")
    if tariff is None:
        sentences.append("No saving is claimed without a tariff: add `tariff` to weigh it.")
    elif result.days < 350:
        span = format_duration(result.days * DAY_S)
        sentences.append(f"Yearly figures are scaled from {span}, so other seasons may differ.")
    return sentences


def _format_option(option: Option) -> str:
    return f"{option.capacity_kwh:g} kWh, run by the {option.method} controller"


def _describe_privacy_cost(cost: PrivacyCost, tariff: Tariff) -> str:
    amount = format_money(abs(cost.yearly_cost), tariff, 0)
    verdict = (
        f"{cost.option.method}'s privacy costs about {amount} a year"
        if cost.yearly_cost > 0
        else f"privacy is free: {cost.option.method} saves about {amount} a year more"
    )
    return (
        f"For an owner of {cost.option.capacity_kwh:g} kWh, {verdict} after wear, against "
        f"{cost.baseline.method}, the best simple mode."
    )


def explain_choice(result: Comparison) -> list[str]:
    """State the current bill, the price and the rule, so that the choice can be checked."""
    privacy = (
        f"Of those, the ones with an hour-by-hour leak up to {LITTLE_SHARE:.0%}, or nearly the "
        "lowest, are kept"
    )
    if (tariff := result.tariff) is None:
        return ["The choice is the smallest battery whose hour-by-hour leak is nearly the lowest."]
    offer, yearly_bill = result.offer, tariff.bill(result.home) * YEAR_DAYS / result.days
    bill = f"Without a battery the bill is about {format_money(yearly_bill, tariff, 0)} a year."
    if result.options[0].price is None:
        return [
            bill,
            "With no purchase price given, an option pays if it saves more than its wear.",
            f"{privacy}, and the smallest that gains nearly as much as any is chosen.",
        ]
    terms = (offer.install_price, ""), (offer.price_per_kwh, " a kWh")
    price = " plus ".join(
        f"{format_money(amount, tariff, 0)}{unit}" for amount, unit in terms if amount
    )
    return [
        bill,
        f"The price is {price or 0}, and the payback is the price over the yearly saving. "
        f"An option pays if that is under {_format_life(offer)}.",
        f"{privacy}, and the one that gains most over its life is chosen.",
    ]


def _explain_no_purchase(result: Comparison, tariff: Tariff) -> str:
    if result.options[0].price is None:
        return f"Buy nothing: on {tariff.name}, none of those tried saves much more than its wear."
    return (
        f"Buy nothing: on {tariff.name}, none of those tried repays its price within "
        f"{_format_life(result.offer)}."
    )


def _describe_leaks(option: Option) -> list[str]:
    if not option.timing.conclusive:
        return []
    days = f" and {format_percent(option.daily.headline.value)} of the day-to-day one"
    return [
        f"Behind it, these attacks recovered {format_percent(option.leak)} of the hour-by-hour "
        f"pattern{days if option.daily.conclusive else ''}."
    ]


def _describe_saving(option: Option, tariff: Tariff, offer: Offer) -> list[str]:
    yearly_saving = option.yearly_saving or 0.0
    share = "" if option.saving is None else f" ({format_percent(option.saving)} of the bill)"
    saving = (
        f"It saves about {format_money(yearly_saving, tariff, 0)} a year{share} on {tariff.name}."
    )
    lifetime_saving = offer.life_years * yearly_saving
    if option.price is None:
        return [
            saving,
            f"Over {_format_life(offer)} it pays only if it costs under "
            f"{format_money(lifetime_saving, tariff, 0)}: add `price_per_kwh` to weigh a quote.",
        ]
    return [
        saving,
        f"It costs {format_money(option.price, tariff, 0)} and pays for itself in "
        f"{format_payback(option)}, so "
        f"it gains {format_money(lifetime_saving - option.price, tariff, 0)} over "
        f"{_format_life(offer)}.",
    ]


def _format_life(offer: Offer) -> str:
    return "1 year" if offer.life_years == 1 else f"{offer.life_years:g} years"


def format_payback(option: Option) -> str:
    years = option.payback_years
    if years is None or math.isinf(years):
        return "never"
    return "over 100 years" if years > 100 else f"{years:.1f} years"
