from dataclasses import replace

import numpy as np
import pytest

from loadveil import Battery, PriceSeries
from loadveil.battery.methods import CONTROLLERS
from loadveil.fleet.benchmark import causality
from loadveil.tariff import PRESETS


class FunctionController:
    def __init__(self, compute_targets):
        self.compute_targets = compute_targets

    def advance(self, state, chunk):
        return np.nan_to_num(self.compute_targets(chunk))


def shift_back(values, count):
    return np.append(values[count:], np.zeros(min(count, len(values))))


def compute_daily_mean(chunk):
    day = chunk.grid.day - chunk.grid.day[0]
    return (np.bincount(day, np.nan_to_num(chunk.net_w)) / np.bincount(day))[day]


def follow_late_future(chunk):
    return shift_back(chunk.net_w, 1) * (chunk.grid.day % 100 > 45)  # from day 23 on


@pytest.fixture
def find_violation(made_home):
    def find(controller, days=30):
        home = made_home(1, days)
        home = replace(home, mains=np.where(np.arange(len(home)) % 97 < 3, np.nan, home.mains))
        solar_w = 500.0 * (abs(home.grid.hour - 12) < 4)
        home = replace(home, export=home.mains * 0, solar=solar_w)
        edges_s = np.arange(home.grid.start_s, home.grid.end_s + 4 * 86400, 1800)
        buy = np.random.default_rng(0).uniform(0.05, 0.4, len(edges_s) - 1)
        tariff = PriceSeries(edges_s, buy, buy / 2)
        return causality.find_causality_violation(home, Battery(), tariff, controller, 0)

    return find


@pytest.mark.parametrize(
    "compute_targets",
    [
        lambda chunk: shift_back(chunk.net_w, 1),
        lambda chunk: shift_back(chunk.net_w, 7 * 48),
        lambda chunk: shift_back(chunk.solar_w, 2),
        lambda chunk: 500.0 * (shift_back(chunk.net_w, 1) > 5000),
        lambda chunk: 500.0 * (shift_back(chunk.net_w, 1) < -1000),
        lambda chunk: np.convolve(np.nan_to_num(chunk.net_w), np.ones(5) / 5, "same"),
        lambda chunk: np.full(len(chunk.net_w), np.nanmax(chunk.net_w)),
        lambda chunk: 1e6 + shift_back(chunk.net_w, 1),  # the plant would clip the evidence
        compute_daily_mean,
        follow_late_future,
    ],
)
def test_look_ahead_is_caught(find_violation, compute_targets):
    assert find_violation(FunctionController(compute_targets)) == causality.READS_FUTURE


@pytest.mark.parametrize(
    "compute_targets",
    [
        lambda chunk: chunk.net_w,
        lambda chunk: np.convolve(np.nan_to_num(chunk.net_w), np.ones(5) / 5)[: len(chunk.net_w)],
        lambda chunk: chunk.rng.uniform(0, 900, (2, len(chunk.net_w))).sum(axis=0),
        lambda chunk: np.full(len(chunk.net_w), 100 * chunk.stored_kwh),
        lambda chunk: 1e3 * (chunk.tariff.prices(chunk.grid).buy < chunk.tariff.mean_price),
    ],
)
def test_causal_controller_passes_even_if_chunk_boundaries_matter(find_violation, compute_targets):
    assert find_violation(FunctionController(compute_targets)) is None


@pytest.mark.parametrize("name", CONTROLLERS)
def test_built_in_controller_passes(find_violation, name):
    assert find_violation(CONTROLLERS[name](), days=4) is None


def test_unpublished_prices_are_caught(find_violation):
    def follow_later_prices(chunk):
        later = replace(chunk.grid, start_s=chunk.grid.start_s + 2 * 86400)
        return 1000 * chunk.tariff.prices(later).buy

    assert find_violation(FunctionController(follow_later_prices)) == causality.READS_PRICES


def test_unseeded_randomness_is_not_reported_as_look_ahead(find_violation):
    controller = FunctionController(lambda chunk: np.random.default_rng().random(len(chunk.net_w)))
    assert find_violation(controller) == causality.NOT_REPEATABLE


def test_state_on_the_controller_object_is_copied_and_left_unchanged(made_home):
    class Counting:
        call_count = 0

        def advance(self, state, chunk):
            self.call_count += 1
            return np.full(len(chunk.net_w), 100.0 * self.call_count)

    controller = Counting()
    setup = made_home(0), Battery(), PRESETS["flat"]
    assert causality.find_causality_violation(*setup, controller, 0) is None
    assert controller.call_count == 0
