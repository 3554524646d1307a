"""RL-BLH's Q-learning with linear features, and its two heuristics for learning faster."""

import math
from typing import NamedTuple

import numpy as np

from loadveil.battery.plant import Plant, grant
from loadveil.compiling import subroutine
from loadveil.grid import Floats
from loadveil.trace import Watts

FEATURES = 6


class KernelSettings(NamedTuple):
    """The settings as the compiled code needs them."""

    level_step_w: float  # pulse a is a * level_step_w (eq. 5)
    lowest_kwh: float  # the guard bands lie below this level
    highest_kwh: float  # and above this one
    capacity_kwh: float
    pulse_s: int
    pulses: int  # k_M
    step_s: int
    alpha: float
    epsilon: float
    reuse_days: int
    reuse_repeats: int
    synthetic_every: int
    synthetic_until: int
    synthetic_days: int
    skip_validation: bool


class LearnerArrays(NamedTuple):
    """The state's arrays. ``recent`` is a ring buffer of days; the others' days are the first."""

    weights: Floats  # actions x features
    policy: Floats  # the weights that drive the real battery
    loads: Floats  # days x pulses x minutes x (sum in W, count)
    prices: Floats  # days x pulses x (sum of buy, sum of sell, count)
    recent: Floats  # as prices, then the sum of the load in W


@subroutine
def _compute_features(settings: KernelSettings, index: int, level_kwh: float) -> tuple[float, ...]:
    """Table I."""
    k, b = (index + 1) / settings.pulses, level_kwh / settings.capacity_kwh
    return 1.0, k, b, k * b, k * k, b * b


@subroutine
def _compute_value(weights: Floats, action: int, features: tuple[float, ...]) -> float:
    """Eq. 13."""
    value = 0.0
    for i in range(FEATURES):
        value += weights[action, i] * features[i]
    return value


@subroutine
def _get_allowed_actions(
    weights: Floats, settings: KernelSettings, level_kwh: float
) -> tuple[int, int]:
    """The range of actions that the guard bands leave (section III-B)."""
    if level_kwh > settings.highest_kwh:
        return 0, 1
    return (len(weights) - 1) * (level_kwh < settings.lowest_kwh), len(weights)


@subroutine
def find_best_action(
    weights: Floats, settings: KernelSettings, index: int, level_kwh: float
) -> tuple[int, float]:
    """Eq. 19, and the value of that action."""
    features = _compute_features(settings, index, level_kwh)
    first, end = _get_allowed_actions(weights, settings, level_kwh)
    best, best_value = first, -math.inf
    for action in range(first, end):
        value = _compute_value(weights, action, features)
        if value > best_value:
            best, best_value = action, value
    return best, best_value


@subroutine
def choose_action(
    weights: Floats, settings: KernelSettings, days: int, index: int, level_kwh: float, draw: float
) -> int:
    """Epsilon-greedy (Algorithm 1, lines 5 to 10), from one uniform draw."""
    epsilon = settings.epsilon / math.sqrt(days)
    if draw >= epsilon:
        return find_best_action(weights, settings, index, level_kwh)[0]
    first, end = _get_allowed_actions(weights, settings, level_kwh)
    return first + int(draw / epsilon * (end - first))


@subroutine
def update_weights(
    weights: Floats,
    settings: KernelSettings,
    days: int,
    pulse: tuple[int, float, int, float],
    next_kwh: float,
) -> float:
    """Eq. 18 for a finished pulse (index, level before, action, saving). Returns eq. 17."""
    index, level_kwh, action, saving = pulse
    features = _compute_features(settings, index, level_kwh)
    future = (
        find_best_action(weights, settings, index + 1, next_kwh)[1]
        if index + 1 < settings.pulses
        else 0.0
    )
    error = saving + future - _compute_value(weights, action, features)
    for i in range(FEATURES):
        weights[action, i] += settings.alpha / math.sqrt(days) * error * features[i]
    return error


@subroutine
def compute_saving(plant: Plant, load_w: float, meter_w: float, buy: float, sell: float) -> float:
    """One step's term of eq. 7, with export at its own price."""
    imported_w = max(load_w, 0.0) - max(meter_w, 0.0)
    return (buy * imported_w + sell * (load_w - meter_w - imported_w)) * plant.kwh_per_w


@subroutine
def _replay_day(
    weights: Floats,
    settings: KernelSettings,
    plant: Plant,
    days: int,
    day: tuple[Watts, Floats],
    rng: np.random.Generator,
) -> None:
    """Run the inner loop on a simulated day, given as each pulse's load and prices."""
    load_w, prices = day
    stored_kwh = rng.random() * settings.capacity_kwh
    for index in range(settings.pulses):
        if math.isnan(load_w[index]) or prices[index, 2] == 0:
            continue
        buy, sell = prices[index, 0] / prices[index, 2], prices[index, 1] / prices[index, 2]
        action = choose_action(weights, settings, days, index, stored_kwh, rng.random())
        meter_w, next_kwh = grant(plant, stored_kwh, load_w[index], action * settings.level_step_w)
        pulse = index, stored_kwh, action, compute_saving(plant, load_w[index], meter_w, buy, sell)
        update_weights(weights, settings, days, pulse, next_kwh)
        stored_kwh = next_kwh


@subroutine
def _sample_day(
    load_w: Watts, loads: Floats, first: int, end: int, rng: np.random.Generator
) -> None:
    """Each pulse's mean load, with each minute taken from a random one of days first to end."""
    for index in range(loads.shape[1]):
        sum_w, minutes = 0.0, 0
        for minute in range(loads.shape[2]):
            day = first + int(rng.random() * (end - first))
            if loads[day, index, minute, 1]:
                sum_w += loads[day, index, minute, 0] / loads[day, index, minute, 1]
                minutes += 1
        load_w[index] = sum_w / minutes if minutes else math.nan


@subroutine
def train_offline(
    arrays: LearnerArrays,
    settings: KernelSettings,
    plant: Plant,
    days: int,
    load_w: Watts,
    rng: np.random.Generator,
) -> None:
    """Section V's two heuristics, at the end of a day (Algorithm 1, lines 21 to 30).

    ``load_w`` is a buffer with one item per pulse.
    """
    weights, loads, prices = arrays.weights, arrays.loads, arrays.prices
    reuses = settings.reuse_repeats if days <= settings.reuse_days else 0
    is_due = days % settings.synthetic_every == 0 and days <= settings.synthetic_until
    for repeat in range(reuses + (settings.synthetic_days if is_due else 0)):
        first = days - 1 if repeat < reuses else 0
        if repeat == 0 or repeat >= reuses:
            _sample_day(load_w, loads, first, days, rng)
        day = load_w, prices[first + int(rng.random() * (days - first))]
        _replay_day(weights, settings, plant, days, day, rng)
