import math
import re
from datetime import date

import numpy as np
import pytest

from loadveil.battery.controller import Chunk
from loadveil.battery.hiding import hide
from loadveil.battery.plant import Battery
from loadveil.battery.rl_blh import RlBlh
from loadveil.errors import InputError
from loadveil.grid import Grid
from loadveil.household import simulate_home
from loadveil.tariff import PRESETS
from loadveil.trace import Trace

SRP = PRESETS["srp-2016"]
IDEAL = Battery(capacity=5, power=20, efficiency=1, wear=0)
UNAIDED = {"reuse_days": 0, "synthetic_until": 0}


def make_grid(load_w, step_s):
    return Grid(0, step_s, len(load_w), "UTC")


def run_controller(learner, load_w, step_s, seed=0):
    state, rng = {}, np.random.default_rng(seed)
    target_w = learner.advance(
        state, Chunk(make_grid(load_w, step_s), load_w, 0.0, IDEAL, SRP, rng)
    )
    return target_w, state


class AlgorithmOne:
    """The paper's listing in its own units (kWh a reading), with its draws in the same order."""

    def __init__(self, settings, per_day, seed):
        self.settings, self.rng = settings, np.random.default_rng(seed)
        self.n_d = settings.pulse_minutes * per_day // 1440
        self.k_m, self.x_m = per_day // self.n_d, settings.peak_kw * 24 / per_day
        self.rates = [0.2109 if n * 1440 // per_day >= 1020 else 0.0704 for n in range(per_day)]
        self.weights = [[0.0] * 6 for _ in range(settings.levels)]

    def features(self, k, level):
        k, b = k / self.k_m, level / 5
        return [1, k, b, k * b, k * k, b * b]

    def q(self, k, level, a):
        return sum(w * f for w, f in zip(self.weights[a], self.features(k, level), strict=True))

    def possible(self, level):
        if level > 5 - self.x_m * self.n_d:
            return [0]
        every = list(range(self.settings.levels))
        return every[-1:] if level < self.x_m * self.n_d else every

    def inner_loop(self, d, usage, level):
        alpha, epsilon = self.settings.alpha / math.sqrt(d), self.settings.epsilon / math.sqrt(d)
        readings, deltas = [], []
        for k in range(1, self.k_m + 1):
            u, possible = self.rng.random(), self.possible(level)
            if u < epsilon:
                a = possible[int(u / epsilon * len(possible))]
            else:
                a = max(possible, key=lambda a: self.q(k, level, a))
            y = a * self.x_m / (self.settings.levels - 1)
            steps = range((k - 1) * self.n_d, k * self.n_d)
            saved = sum(self.rates[n] * (usage[n] - y) for n in steps)
            after = level + sum(y - usage[n] for n in steps)
            ahead = max(self.q(k + 1, after, a) for a in self.possible(after))
            delta = saved + (ahead if k < self.k_m else 0) - self.q(k, level, a)
            for i, feature in enumerate(self.features(k, level)):
                self.weights[a][i] += alpha * delta * feature
            readings, level = readings + [y] * self.n_d, after
            deltas.append(delta)
        return readings, level, deltas

    def rehearse(self, d, usage):
        self.rng.random()  # picks a day's prices, and they are all the same
        self.inner_loop(d, usage, 5 * self.rng.random())

    def sample(self, days):
        return [days[int(self.rng.random() * len(days))][n] for n in range(len(days[0]))]

    def outer_loop(self, days):
        settings, level, meter, errors = self.settings, 0.0, [], []
        for d, usage in enumerate(days, 1):
            readings, level, deltas = self.inner_loop(d, usage, level)
            meter += readings
            errors.append((sum(deltas), sum(map(abs, deltas))))
            if d <= settings.reuse_days:
                same = self.sample([usage])
                for _ in range(settings.reuse_repeats):
                    self.rehearse(d, same)
            if d % settings.synthetic_every == 0 and d <= settings.synthetic_until:
                for _ in range(settings.synthetic_days):
                    self.rehearse(d, self.sample(days[:d]))
        return meter, errors


@pytest.mark.parametrize("step_s", [60, 300, 900])
@pytest.mark.parametrize(("reuse_days", "synthetic_until"), [(0, 0), (3, 0), (0, 4), (3, 4)])
def test_is_algorithm_1(step_s, reuse_days, synthetic_until):
    learner = RlBlh(
        **{"reuse_days": reuse_days, "synthetic_until": synthetic_until, "epsilon": 0.3},
        **{"reuse_repeats": 2, "synthetic_every": 2, "synthetic_days": 3},
        skip_validation=True,
    )
    per_day, kwh_per_w = 86400 // step_s, step_s / 3.6e6
    load_w = 4800 * np.random.default_rng(step_s).random(7 * per_day) ** 5
    days = (load_w * kwh_per_w).reshape(7, -1).tolist()
    meter, errors = AlgorithmOne(learner, per_day, seed=3).outer_loop(days)
    target_w, state = run_controller(learner, load_w, step_s, seed=3)
    assert target_w * kwh_per_w == pytest.approx(meter)
    assert RlBlh.get_day_error(state) == pytest.approx(errors[-2])


def test_defaults_are_papers():
    assert RlBlh().model_dump() == {
        **{"peak_kw": 0.08 * 60, "pulse_minutes": 15, "levels": 8, "alpha": 0.05, "epsilon": 0.1},
        **{"reuse_days": 20, "reuse_repeats": 100},
        **{"synthetic_every": 10, "synthetic_until": 50, "synthetic_days": 500},
        "skip_validation": False,
    }


def test_meter_is_level_pulses_on_clock_through_both_clock_changes():
    for start in (date(2025, 3, 28), date(2025, 10, 24)):
        home = simulate_home(4, seed=0, start=start, peak_kw=4.8)[7:]
        run = hide(home, IDEAL, SRP, method="rl-blh", seed=0)
        rungs = run.meter.mains / (4800 / 7)
        assert rungs == pytest.approx(np.rint(rungs))
        changes = np.flatnonzero(np.abs(np.diff(rungs)) > 0.5) + 1
        assert len(changes) > 20
        assert not np.any(home.grid.second_of_day[changes] % 900)


@pytest.mark.parametrize("efficiency", [1, 0.9, 0.5])
def test_guard_bands_hold_for_any_load_up_to_peak(efficiency):
    rng = np.random.default_rng(0)
    load_w = np.repeat(rng.choice([0, 4800, 4800, 333], 2000), 3).astype(float)
    battery = Battery(capacity=3, power=20, efficiency=efficiency)
    home = Trace(make_grid(load_w, 300), load_w)
    run = hide(home, battery, SRP, method=RlBlh(epsilon=1, **UNAIDED), seed=0)
    assert run.exposed_minutes == 0


def test_load_above_peak_shows_and_is_counted():
    load_w = np.full(120, 6000.0)
    run = hide(Trace(make_grid(load_w, 60), load_w), IDEAL, SRP, method="rl-blh", seed=0)
    assert run.meter.mains == pytest.approx(load_w)
    assert run.exposed_minutes == 120


@pytest.mark.parametrize("efficiency", [1, 0.8])
def test_battery_too_small_for_bands_is_told_what_would_work(efficiency):
    home = Trace(Grid(0, 1800, 48, "UTC"), np.full(48, 300.0))

    def run(capacity, peak_kw):
        battery = Battery(capacity=capacity, efficiency=efficiency)
        return hide(home, battery, method=RlBlh(peak_kw=peak_kw, **UNAIDED))

    with pytest.raises(InputError, match="pulses of 30 minutes") as error:
        run(3, 4.8)
    capacity, peak_kw = map(float, re.findall(r"=([\d.]+)`", str(error.value)))
    assert run(capacity, 4.8).exposed_minutes == run(3, peak_kw).exposed_minutes == 0
    with pytest.raises(InputError):
        run(capacity - 0.02, 4.8)


@pytest.mark.parametrize("gap", [20, 96])
def test_gap_does_not_end_day_for_learner(gap):
    """The pulse before a gap teaches what it would have taught without one."""
    load_w = 1500 * np.random.default_rng(0).random(400)
    gappy_w = np.concatenate([load_w[:240], np.full(gap, np.nan), load_w[240:241]])
    learner = RlBlh(**UNAIDED)
    complete, gappy = (run_controller(learner, item, 900)[1] for item in (load_w[:241], gappy_w))
    assert gappy["weights"] == pytest.approx(complete["weights"])


def test_heuristics_save_more_than_leaving_them_out():
    home = simulate_home(80, 900, seed=0, daily_kwh=12, peak_kw=4.8)

    def saving(learner):
        return np.mean([hide(home, IDEAL, SRP, method=learner, seed=s).saving for s in range(8)])

    assert saving(RlBlh()) > max(saving(RlBlh(**UNAIDED)), 0) + 0.04


def test_validation_prevents_decay_of_published_policy():
    days = simulate_home(50, 900, seed=1, daily_kwh=13, peak_kw=4.8).mains.reshape(-1, 96)
    load_w = days[np.random.default_rng(0).integers(50, size=(2000, 96)), np.arange(96)].ravel()
    price = np.tile(np.where(np.arange(96) >= 68, 0.2109, 0.0704), 2000)

    def compute_late_saving(learner, seed):
        target_w, state = run_controller(learner, load_w, 900, seed)
        assert np.abs(state["weights"]).max() < 1
        rows = slice(-365 * 96, None)
        return 1 - (price * target_w)[rows].sum() / (price * load_w)[rows].sum()

    assert min(compute_late_saving(RlBlh(skip_validation=True), seed) for seed in range(3)) < 0.03
    assert min(compute_late_saving(RlBlh(), seed) for seed in range(3)) > 0.18


@pytest.mark.parametrize(("latest", "expected"), [("timed", "timed"), ("reversed", "idle")])
def test_policy_is_replaced_only_by_weights_that_save_more(latest, expected):
    weights = {name: np.zeros((8, 6)) for name in ("idle", "timed", "reversed")}
    weights["timed"][7, :2] = 68.5 / 96, -1  # the highest pulse is best until 17:00
    weights["reversed"] = -weights["timed"]
    learner, load_w = RlBlh(alpha=0, epsilon=0, **UNAIDED), np.full(96 * 8, 600.0)
    _, state = run_controller(learner, load_w[:1], 900)
    state["weights"][:] = weights[latest]
    grid = make_grid(load_w, 900)[1:]
    learner.advance(state, Chunk(grid, load_w[1:], 1.0, IDEAL, SRP, np.random.default_rng(0)))
    np.testing.assert_array_equal(state["policy"], weights[expected])


def test_state_without_policy_continues_from_its_weights():
    load_w = 1500 * np.random.default_rng(0).random(96 * 3 + 20)
    _, state = run_controller(RlBlh(skip_validation=True), load_w[:-10], 900)
    del state["policy"], state["recent"], state["rl_blh_validation"]
    expected = state["weights"].copy()
    grid = make_grid(load_w, 900)[-10:]
    RlBlh().advance(state, Chunk(grid, load_w[-10:], 2.0, IDEAL, SRP, np.random.default_rng(0)))
    assert expected.any()
    np.testing.assert_array_equal(state["policy"], expected)


def test_validation_leaves_learning_as_published():
    load_w = 4800 * np.random.default_rng(0).random(96 * 30) ** 5
    (validated_w, validated), (published_w, published) = (
        run_controller(RlBlh(skip_validation=skip), load_w, 900) for skip in (False, True)
    )
    np.testing.assert_array_equal(validated["weights"], published["weights"])
    assert not np.array_equal(validated_w, published_w)
