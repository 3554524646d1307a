import math

import pytest

from loadveil.metrics.intervals import Estimate
from loadveil.papers.claims import Claim, Rule, format_verdict_counts
from loadveil.report.papers.claims import tabulate_claims

ABOVE = Rule("SR", ".0%", low=0.15)
BELOW = Rule("change", ".2f", high=0)
BETWEEN = Rule("day", ",.0f", 1, 1500)


@pytest.mark.parametrize(
    ("rule", "estimate", "expected"),
    [
        (ABOVE, Estimate(0.17, 0.16, 0.18), "held"),
        (ABOVE, Estimate(0.16, 0.14, 0.18), "unclear"),
        (ABOVE, Estimate(0.14, 0.13, 0.149), "failed"),
        (ABOVE, Estimate(0.2), "unclear"),
        (ABOVE, Estimate(math.nan), "withheld"),
        (BELOW, Estimate(-1, -2, -0.1), "held"),
        (BELOW, Estimate(0, 0, 0), "failed"),
        (BETWEEN, Estimate(1500, 1500, 1500), "held"),
        (BETWEEN, Estimate(1600, 1501, math.inf), "failed"),
        (BETWEEN, Estimate(5, 0, 2000), "unclear"),
    ],
)
def test_verdict_follows_from_whole_interval(rule, estimate, expected):
    assert Claim("Fig. 1", "A claim", "", rule, estimate).verdict == expected


def test_rule_states_its_range():
    rules = ABOVE, BELOW, BETWEEN, Rule("CC", ".2f", -0.05, 0.05)
    expected = ["SR: above 15%", "change: below 0", "day: from 1 to 1,500", "CC: within ±0.05"]
    assert list(map(str, rules)) == expected


def test_table_shows_both_values_and_no_withheld_figure():
    estimate = Estimate(0.17, 0.16, 0.18)
    claims = [
        Claim("Fig. 5", "Saves", "", ABOVE, estimate, withheld_reason="needs 30 days"),
        Claim("Sec. I", "Saves", "over 15%", ABOVE, estimate),
    ]
    table = tabulate_claims(claims, "")
    assert table.rows == [
        ("Fig. 5: Saves", "withheld", "SR: above 15%", "no number", "needs 30 days"),
        ("Sec. I: Saves", "held", "SR: above 15%", "over 15%", "17% (16% to 18%)"),
    ]
    assert table.marked == [1]
    assert [claim.summary()["estimate"] for claim in claims] == [None, estimate.summary()]
    assert format_verdict_counts(claims) == "1 held, 1 withheld"
