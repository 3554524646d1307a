from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loadveil.releases.combinations import find_closest_combinations, find_likeliest_combinations


def make_random_home(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 5, size=rng.integers(1, 6))
    power = np.full((len(counts), 4), np.nan)
    for appliance, count in enumerate(counts):
        power[appliance, :count] = [0, *np.sort(rng.integers(1, 40, count - 1))]
    return rng, power, rng.integers(counts, size=(12, len(counts))).astype(np.int8)


def sum_power(table, states):
    return sum(table[appliance, state] for appliance, state in enumerate(states) if state)


def list_combinations(power, active):
    """The paper's search: list them all."""
    inactive = [
        [state for state in np.flatnonzero(~np.isnan(row)) if state == 0 or state != now]
        for row, now in zip(power, active, strict=True)
    ]
    return list(product(*inactive))


@given(st.integers(0, 10**6))
def test_table_finds_closest_and_then_smallest_combination(seed):
    _, power, active = make_random_home(seed)
    for now, decoy in zip(active, find_closest_combinations(active, power), strict=True):
        ranks = {
            states: (
                abs(sum_power(power, states) - sum_power(power, now)),
                np.count_nonzero(states),
            )
            for states in list_combinations(power, now)
        }
        assert ranks[tuple(decoy)] == min(ranks.values())


@given(st.integers(0, 10**6))
def test_table_finds_likeliest_combination_within_slack(seed):
    rng, power, active = make_random_home(seed)
    active[6:] = active[:6]  # the same states in another period must not reuse the table
    surprise = rng.uniform(0.1, 5, (3, *power.shape))
    slack, period = rng.uniform(1, 8, len(active)), rng.integers(3, size=len(active))
    decoys = find_likeliest_combinations(active, power, slack, surprise, period)
    for row, now in enumerate(active):
        gaps = {
            states: abs(sum_power(power, states) - sum_power(power, now))
            for states in list_combinations(power, now)
        }
        costs = {
            states: sum_power(surprise[period[row]], states) + gap / slack[row]
            for states, gap in gaps.items()
            if gap <= slack[row]
        }
        if costs:
            assert costs[tuple(decoys[row])] <= min(costs.values()) + 1e-4
        else:
            assert gaps[tuple(decoys[row])] == min(gaps.values())


def test_two_states_of_one_appliance_are_never_combined():
    power = np.array([[0, 100, np.nan], [0, 40, 60]])
    assert find_closest_combinations(np.array([[1, 0]], np.int8), power).tolist() == [[0, 2]]


def test_megawatts_do_not_need_table_of_every_watt():
    power = np.array([[0, 3e9], [0, 1e9], [0, 2e9], [0, 2.5e9]])
    active = np.array([[1, 0, 0, 0]], np.int8)
    assert find_closest_combinations(active, power).tolist() == [[0, 1, 1, 0]]
