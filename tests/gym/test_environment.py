from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from loadveil import Battery, Grid, InputError, PriceSeries, Trace, hide
from loadveil.battery import simulator
from loadveil.battery.foresight import foresight
from loadveil.fleet.benchmark.causality import find_causality_violation
from loadveil.gym.environment import ENVIRONMENT_ID, BatteryEnv, BatteryVectorEnv
from loadveil.gym.observations import FEATURES
from loadveil.gym.policy import PolicyController

AUTUMN_S = 1_761_264_000  # two days before London's clocks go back
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, len(FEATURES))


def make_home(seed=0, days=5):
    """Half-hours with solar output, a car and gaps."""
    rng, grid = np.random.default_rng(seed), Grid(AUTUMN_S, 1800, 48 * days, "Europe/London")
    solar_w = 3000.0 * (abs(grid.hour - 12) < 3) * rng.random(grid.count)
    car_w = 7000.0 * ((grid.hour < 2) & (grid.day % 2 == 0))
    net_w = rng.gamma(1, 600, grid.count) + car_w - solar_w
    net_w[rng.random(grid.count) < 0.05] = np.nan
    flows = np.maximum(net_w, 0), np.maximum(-net_w, 0)
    return Trace(grid, *flows, solar_w, appliances={"car": car_w})


def make_tariff():
    edges_s = np.arange(AUTUMN_S - 86400, AUTUMN_S + 10 * 86400, 1800)
    buy = np.random.default_rng(1).normal(0.2, 0.1, len(edges_s) - 1)
    return PriceSeries(edges_s, buy, buy - 0.1)


def choose_action(observation):
    return 0.3 * np.sin(10 * observation @ WEIGHTS)


def run_episode(environment, policy, seed=0):
    (observation, _), steps, is_truncated = environment.reset(seed=seed), [], False
    while not is_truncated:
        observation, reward, _, is_truncated, info = environment.step(policy(observation))
        steps.append(info | {"reward": reward})
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}


def test_environment_passes_gymnasiums_checks():
    check_env(gymnasium.make(ENVIRONMENT_ID, homes=[make_home(0), make_home(1)]).unwrapped)


@pytest.mark.parametrize("tariff", [make_tariff(), "0.1,17-21=0.4,export=0.05"])
def test_episode_equals_the_simulators_run_of_the_same_policy(tariff):
    home, battery = make_home(), Battery(capacity=4, export_limit=1)
    steps = run_episode(BatteryEnv(home, battery, tariff, episode_days=None), choose_action, 3)
    run = hide(home, battery, tariff, method=PolicyController(choose_action), seed=3)
    assert run.cycles > 2
    np.testing.assert_allclose(steps["meter_w"], run.meter.net_w[home.present], atol=1e-9)
    assert steps["reward"].sum() == pytest.approx(run.saved_after_wear)


def test_controller_is_causal_and_ignores_chunk_boundaries(monkeypatch):
    setup, controller = (make_home(), Battery(), make_tariff()), PolicyController(choose_action)
    assert find_causality_violation(*setup, controller, 0) is None
    expected_w = hide(*setup, method=controller, seed=1).meter.net_w
    monkeypatch.setattr(simulator, "CHUNK_READINGS", 7)
    np.testing.assert_array_equal(hide(*setup, method=controller, seed=1).meter.net_w, expected_w)


def test_observation_holds_the_documented_features():
    home = Trace(Grid(AUTUMN_S + 6 * 3600, 3600, 3, "UTC"), np.array([500.0, 700, 900]))
    battery = Battery(efficiency=1, grid_limit=4)
    environment = BatteryEnv(home, battery, "0.1,12-24=0.3,export=0.05", change_cost_per_kw=0.01)
    first = dict(zip(FEATURES, environment.reset(seed=0)[0], strict=True))
    assert [first[name] for name in FEATURES[3:]] == pytest.approx(
        [0.5, 0, 1, 0, 0, 0.5, 0.25, 4 / 6, 1.5, 8 / 6, 0.5], abs=1e-6
    )
    observation, reward, *_ = environment.step([0.5])
    assert observation[[0, 1, 3]] == pytest.approx([0.15, 2, 0.7])
    assert reward == pytest.approx(-1.5 * 0.1 - 2 * 0.01)


def test_vector_environment_restarts_each_episode_inside_one_home():
    grid = Grid(AUTUMN_S, 3600, 30, "UTC")
    homes = [Trace(grid, 1000.0 + np.arange(30)), Trace(grid[:4], 2000.0 + np.arange(4))]
    options = {"homes": homes, "episode_days": 0.25}
    environments = RecordEpisodeStatistics(gymnasium.make_vec(ENVIRONMENT_ID, 16, **options))
    assert isinstance(environments.unwrapped, BatteryVectorEnv)
    observations, _ = environments.reset(seed=0)
    was_truncated, starts = np.zeros(16, bool), set()
    for _ in range(200):
        expected_w = np.where(was_truncated, 0, 1000 * observations[:, 3])
        observations, rewards, _, is_truncated, info = environments.step(np.ones((16, 1)))
        assert observations in environments.observation_space
        np.testing.assert_allclose(info["net_w"], expected_w, atol=1e-3)
        assert not (rewards[was_truncated].any() or observations[was_truncated, 0].any())
        if is_truncated.any():
            lengths = np.where(info["net_w"] < 2000, 6, 4)
            assert (info["episode"]["l"] == lengths)[is_truncated].all()
        starts |= set(np.round(1000 * observations[was_truncated, 3]).tolist())
        was_truncated = is_truncated
    assert starts == {*range(1000, 1025), 2000}


def test_policy_trained_in_the_environment_saves_on_another_home():
    rng, count = np.random.default_rng(0), 64
    grid = Grid(AUTUMN_S, 1800, 48 * 5, "Europe/London")
    training, held_out = (Trace(grid, rng.gamma(1, 600, grid.count)) for _ in range(2))
    environments = BatteryVectorEnv(count, training, episode_days=None)
    columns, mean, spread = [FEATURES.index("buy"), FEATURES.index("net_kw")], np.zeros(3), 0.5
    for _ in range(8):
        weights, returns = rng.normal(mean, spread, (count, 3)), np.zeros(count)
        (observations, _), is_truncated = environments.reset(seed=0), np.zeros(count, bool)
        while not is_truncated.any():
            actions = (observations[:, columns] * weights[:, 1:]).sum(axis=1) + weights[:, 0]
            observations, rewards, _, is_truncated, _ = environments.step(actions)
            returns += rewards
        elite = weights[np.argsort(returns)[-12:]]
        mean, spread = elite.mean(axis=0), elite.std(axis=0)
    trained = PolicyController(lambda observation: observation[columns] @ mean[1:] + mean[0])
    saved = hide(held_out, tariff="srp-2016", method=trained).saved_after_wear
    assert saved > 0.5 * foresight(held_out, Battery(), "srp-2016").saved_after_wear


def test_bad_use_is_refused():
    home = make_home()
    with pytest.raises(InputError, match="one step"):
        BatteryEnv([home, home.resample(3600)])
    with pytest.raises(InputError, match="time zone"):
        BatteryEnv(replace(home, grid=replace(home.grid, zone=None)))
    environment = BatteryEnv(home, episode_days=0.1)
    run_episode(environment, choose_action)
    for finished in (environment, BatteryVectorEnv(1, home)):
        with pytest.raises(ResetNeeded):
            finished.step([0.0])
    environment.reset()
    for action in ([np.nan], [0.0, 0.0]):
        with pytest.raises(InputError, match="one number"):
            environment.step(action)
