import math
from dataclasses import replace

import pytest

from loadveil import Battery, simulate_home
from loadveil.evaluation.comparison import Comparison
from loadveil.evaluation.findings import Finding
from loadveil.evaluation.offers import Offer, Option
from loadveil.metrics.intervals import Estimate
from loadveil.report.comparison import build_comparison_page, build_option_table
from loadveil.report.page import render_page
from loadveil.report.recommendation import explain_choice, summarise_comparison
from loadveil.tariff import PRESETS


def make_option(method, size_kwh, saved, leak, price=None):
    finding = Finding.from_missing_data("leak", "share", "14 days")
    if leak is not None:
        scores = (Estimate(score, score, score) for score in (1, leak, 0))
        finding = Finding("leak", "share", *scores)
    payback_years = price and (price / saved if saved > 0 else math.inf)
    money = saved and saved / 500, saved, saved and 0, None, payback_years
    gain = saved and saved - (price or 0) / 15
    return Option(method, size_kwh, *money, 300, 0, finding, finding, price, gain)


def make_comparison(*rows):
    options = tuple(make_option(*row) for row in rows)
    tariff = None if options[0].yearly_saving is None else PRESETS["srp-2016"]
    return Comparison(simulate_home(1, 3600, seed=0), Battery(), tariff, 35, options, {}, ())


CASES = {
    "the smallest that saves nearly as much": (
        [("a", 5, 150, 0.1), ("a", 10, 200, 0.05), ("a", 15, 210, 0.02)],
        1,
    ),
    "a large saving does not excuse a leak": ([("a", 5, 220, 0.7), ("b", 5, 200, 0.1)], 1),
    "with no tariff, the smallest that hides nearly as well": (
        [("a", 5, None, 0.3), ("a", 10, None, 0.04), ("a", 15, None, 0.01)],
        1,
    ),
    "with too few days, the saving decides": ([("a", 5, 100, None), ("b", 5, 200, None)], 1),
    "a price excludes what loses money": ([("a", 5, 300, 0.3, 3500), ("a", 10, 320, 0, 7000)], 0),
    "the largest lifetime gain": ([("a", 5, 200, 0.1, 1000), ("a", 10, 400, 0.1, 2000)], 1),
}


@pytest.mark.parametrize("name", CASES)
def test_recommendation(name):
    rows, expected = CASES[name]
    result = make_comparison(*rows)
    assert result.recommendation is result.options[expected]
    assert result.summary()["recommendation"] == result.options[expected].summary()
    assert build_option_table(result).marked == [expected]
    assert f"best fit is {rows[expected][1]} kWh" in render_page(build_comparison_page(result))


def test_no_evidence_gives_no_recommendation():
    text = " ".join(summarise_comparison(make_comparison(("a", 5, None, None))))
    assert "do not settle" in text
    assert "needs 14 days" in text
    assert "`tariff`" in text


@pytest.mark.parametrize(("saved", "price", "cost"), [(-20, None, 20), (100, 3000, 100)])
def test_unprofitable_battery_is_not_recommended(saved, price, cost):
    result = make_comparison(("a", 5, saved, 0.1, price))
    text = " ".join(summarise_comparison(result))
    assert result.summary()["recommendation"] is None
    assert text.startswith("Buy nothing")
    assert f"Privacy would cost about ${cost} a year" in text
    assert "scaled from 35 days" in text
    assert build_option_table(result).marked == []


def test_more_privacy_is_priced_against_recommendation():
    result = make_comparison(("a", 5, 300, 0.3, 3000), ("a", 10, 320, 0.02, 6000))
    assert result.summary()["more_privacy"]["yearly_cost"] == pytest.approx(180)
    assert "gains $1,500 over 15 years" in " ".join(summarise_comparison(result))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"price_per_kwh": 400}, "$400 a kWh"),
        ({"install_price": 3000}, "$3,000"),
        ({"price_per_kwh": 400, "install_price": 1000}, "$1,000 plus $400 a kWh"),
    ],
)
def test_price_names_only_its_nonzero_terms(terms, expected):
    result = replace(make_comparison(("a", 5, 300, 0.1, 3000)), offer=Offer(**terms))
    assert explain_choice(result)[1].startswith(f"The price is {expected}, and")


@pytest.mark.parametrize(("second_kwh", "has_size_axis"), [(5, False), (10, True)])
def test_size_is_an_axis_only_if_it_varies(second_kwh, has_size_axis):
    result = make_comparison(("a", 5, 300, 0.1), ("b", second_kwh, 200, 0.2))
    page = render_page(build_comparison_page(result))
    assert ("Saving against leak" in page, "Battery size" in page) == (True, has_size_axis)
