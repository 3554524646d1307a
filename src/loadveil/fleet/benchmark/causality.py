"""Check that a controller's targets depend on no later reading and on no unpublished price.

The controller is copied with its state, and each copy gets a chunk that differs only after a cut.
Up to the cut, a causal controller returns the same targets. Copies always get chunks of the same
length, so a controller that merely depends on chunk boundaries passes.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from loadveil.battery.controller import Chunk, Controller, State, request_targets
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery, simulate_plant
from loadveil.battery.simulator import simulate_battery
from loadveil.grid import DAY_S
from loadveil.tariff import PriceSeries, Tariff
from loadveil.trace import Trace, Watts

READS_FUTURE = "reads future readings"
READS_PRICES = "reads unpublished prices"
NOT_REPEATABLE = "cannot be checked for causality, as it draws random numbers outside chunk.rng"

_MAX_WINDOWS = 48
_MIN_WINDOW_S = 2 * DAY_S
_TOLERANCE_W = 1e-3
_ALTERED_LOAD_W = 10_000.0


def find_causality_violation(
    home: Trace,
    battery: Battery,
    tariff: Tariff,
    controller: Controller,
    seed: int,
    options: HomeOptions = HomeOptions(),
) -> str | None:
    """Return why ``controller`` cannot be trusted to be causal on this home, or None.

    It takes about six runs. This finds mistakes, and is no sandbox against deliberate cheating.
    """
    probe = _CausalityProbe(deepcopy(controller), np.random.default_rng([seed, 1]))
    simulate_battery(home, battery, tariff, probe, seed, options.drop_away())
    return probe.violation


@dataclass
class _CausalityProbe:
    """Wraps ``controller``, and tests one cut in each whole chunk and one in each window of it."""

    controller: Controller
    rng: np.random.Generator
    violation: str | None = field(default=None, init=False)

    def advance(self, state: State, chunk: Chunk) -> Watts:
        target_w, stored_kwh = np.zeros(len(chunk.net_w)), chunk.stored_kwh
        windows = _split_windows(chunk)
        if len(windows) > 1:
            self._test_cut(state, chunk)  # finds a look-ahead that is longer than a window
        for rows in windows:
            if self.violation:
                break
            solar_w = None if chunk.solar_w is None else chunk.solar_w[rows]
            window = replace(chunk, grid=chunk.grid[rows], net_w=chunk.net_w[rows])
            window = replace(window, stored_kwh=stored_kwh, solar_w=solar_w)
            self._test_cut(state, window)
            target_w[rows] = request_targets(self.controller, state, window)
            levels_kwh = simulate_plant(chunk.plant, stored_kwh, window.net_w, target_w[rows])[1]
            stored_kwh = float(levels_kwh[-1])
        return target_w

    def _test_cut(self, state: State, chunk: Chunk) -> None:
        measured = np.flatnonzero(~np.isnan(chunk.net_w))
        if self.violation or len(measured) < 2:
            return
        cut = int(self.rng.choice(measured[1:]))

        def compute_targets(variant: Chunk) -> Watts:
            controller, state_copy, rng = deepcopy((self.controller, state, chunk.rng))
            target_w = request_targets(controller, state_copy, replace(variant, rng=rng))
            return target_w[measured[measured < cut]]

        def changes_targets(variant: Chunk) -> bool:
            return not np.allclose(compute_targets(variant), expected_w, 0, _TOLERANCE_W)

        expected_w = compute_targets(chunk)
        for violation, variant in _iterate_variants(chunk, cut, self.rng):
            if changes_targets(variant):
                self.violation = NOT_REPEATABLE if changes_targets(chunk) else violation
                return


def _split_windows(chunk: Chunk) -> list[slice]:
    grid = chunk.grid
    count = min(max(grid.count * grid.step_s // _MIN_WINDOW_S, 1), _MAX_WINDOWS)
    edges = np.linspace(0, grid.count, count + 1).astype(int).tolist()
    return [slice(first, end) for first, end in pairwise(edges)]


def _iterate_variants(
    chunk: Chunk, cut: int, rng: np.random.Generator
) -> Iterator[tuple[str, Chunk]]:
    """Yield chunks that differ from ``cut`` on, each after the violation that it would show.

    One future is high and one is zero, so that a test against a threshold changes in either.
    """

    def replace_future(watts: Watts, scale_w: float) -> Watts:
        future_w = scale_w * rng.uniform(0.5, 1, len(watts) - cut) + 0 * watts[cut:]  # keeps gaps
        return np.append(watts[:cut], future_w)

    for load_w, sun_w in ((_ALTERED_LOAD_W, 0.0), (0.0, _ALTERED_LOAD_W)):
        net_w, solar_w = replace_future(chunk.net_w, load_w), chunk.solar_w
        if solar_w is not None:
            solar_w = replace_future(solar_w, sun_w)
            net_w[cut:] -= np.nan_to_num(solar_w[cut:])
        yield READS_FUTURE, replace(chunk, net_w=net_w, solar_w=solar_w)
    if isinstance(tariff := chunk.tariff, PriceSeries):
        now_s = chunk.grid.start_s + cut * chunk.grid.step_s
        is_unpublished = tariff.edges_s[:-1] >= tariff.get_published_until_s(now_s, chunk.grid.zone)
        change = is_unpublished * rng.normal(0, 10 * np.nanstd(tariff.buy), len(tariff.buy))
        altered = replace(tariff, buy=tariff.buy + change, sell=tariff.sell + change)
        vars(altered)["mean_price"] = tariff.mean_price  # the default cost of wear must not change
        yield READS_PRICES, replace(chunk, tariff=altered)
