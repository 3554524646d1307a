import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadveil.fleet.benchmark.latex import escape_latex
from loadveil.fleet.benchmark.scoreboard import SAVING, SHARE, Scoreboard, compute_pareto_ranks
from loadveil.fleet.benchmark.tables import list_caveats


def make_trials(shares, leak=0.1, column="share_of_limit"):
    """``shares`` has one row for each home, and one column for each seed."""
    return [
        {"home": f"home{index:02}", column: share, "timing_leak": leak}
        for index, by_seed in enumerate(shares)
        for share in by_seed
    ]


def make_scoreboard(**trials):
    return Scoreboard("tariff", "battery", trials, {})


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=9))
def test_pareto_ranks_match_repeated_removal_of_the_frontier(points):
    remaining, expected = dict(enumerate(points)), {}
    costs = dict(remaining)
    for rank in range(1, len(points) + 1):
        expected |= {
            name: rank
            for name, (x, y) in remaining.items()
            if not any(a <= x and b <= y and (a, b) != (x, y) for a, b in remaining.values())
        }
        remaining = {name: point for name, point in remaining.items() if name not in expected}
    assert compute_pareto_ranks(costs) == expected


def test_pairing_resolves_a_difference_smaller_than_the_spread_of_homes():
    shares = np.linspace(0.2, 0.9, 20)[:, None]
    board = make_scoreboard(a=make_trials(shares), b=make_trials(shares + 0.01)[:0:-1])
    difference = board.compute_difference("b", "a", SHARE)
    assert (difference.home_count, difference.higher_count) == (19, 19)
    assert (difference.mean.low, difference.mean.high) == pytest.approx((0.01, 0.01))
    unpaired = board.get_distribution("a", SHARE).mean
    assert unpaired.high - unpaired.low > 0.1


def test_seeds_are_averaged_and_do_not_narrow_the_interval():
    shares = np.linspace(0.2, 0.9, 8)[:, None]
    board = make_scoreboard(one=make_trials(shares), many=make_trials(shares + np.r_[-0.1, 0, 0.1]))
    one, many = (board.get_distribution(name, SHARE).median.summary() for name in board.trials)
    assert many == pytest.approx(one)
    assert board.compute_seed_range("many", SHARE) == pytest.approx(0.2)


def test_controller_gains_no_rank_by_failing_or_by_missing_its_leak():
    board = make_scoreboard(
        fragile=[*make_trials([[0.99]], 0.0), {"home": "home01", "error": "ZeroDivisionError"}],
        unscored=make_trials([[0.99], [0.99]], None),
        modest=make_trials([[0.5], [0.6]], 0.3),
    )
    assert (board.ranks, board.reference) == ({"modest": 1}, "modest")
    assert list_caveats(board, 2)[0] == (
        "fragile is not ranked: it failed on 1 home (home01: ZeroDivisionError)."
    )
    assert "no conclusive timing leak" in board.unranked["unscored"]


def test_caveats_count_the_homes_that_a_metric_leaves_out():
    board = make_scoreboard(a=make_trials([[0.5], [None]]), b=make_trials([[0.5], [0.6]]))
    assert [caveat.partition(", where")[0] for caveat in list_caveats(board, 2)] == [
        "Of the limit leaves out 1 home for a",
        "Daily leak leaves out 2 homes",
    ]


def test_negative_leak_is_no_better_than_zero():
    board = make_scoreboard(a=make_trials([[0.5]], -0.02), b=make_trials([[0.6]], 0.0))
    assert board.ranks == {"b": 1, "a": 2}


def test_saving_replaces_the_share_where_the_limit_is_zero():
    board = make_scoreboard(a=make_trials([[-0.05]], column="saving_after_wear"))
    assert (board.saving_metric, board.frontier) == (SAVING, ["a"])


def test_latex_prints_text_literally():
    assert escape_latex("[a_b] 5% & $\\input{x}\n\n^^5c") == (
        r"{[}a\_b{]} 5\% \& \$\textbackslash{}input\{x\}  \textasciicircum{}\textasciicircum{}5c"
    )
