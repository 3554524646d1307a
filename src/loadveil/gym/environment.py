"""The battery as a Gymnasium environment. Importing this registers ``ENVIRONMENT_ID``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import gymnasium
lazy from gymnasium.error import ResetNeeded
lazy from gymnasium.spaces import Box
lazy from gymnasium.vector import AutoresetMode, VectorEnv
lazy from gymnasium.vector.utils import batch_space

from loadveil.battery.plant import Battery
from loadveil.errors import InputError, require_extra
from loadveil.formats.arguments import TariffLike, TraceLike
from loadveil.grid import Floats, Mask
from loadveil.gym.episodes import EpisodeBatch, EpisodeOptions
from loadveil.gym.observations import FEATURE_BOUND, FEATURES, Observations

require_extra("gym", "the environment", "gymnasium")

ENVIRONMENT_ID = "Loadveil/Battery-v0"

type Info = dict[str, Any]


class BatteryEnv(gymnasium.Env[Observations, Any]):
    """A battery behind the meter of one of ``homes``. A step is one measured reading.

    The action is the target meter power as a share of the grid limit, and the reward is the money
    saved after wear. ``options`` are the fields of ``EpisodeOptions``.
    """

    def __init__(
        self,
        homes: TraceLike | Sequence[TraceLike],
        battery: Battery = Battery(),
        tariff: TariffLike = "srp-2016",
        **options: Any,
    ) -> None:
        self._batch = EpisodeBatch(1, homes, battery, tariff, _parse_options(options))
        self.observation_space, self.action_space = _create_spaces()

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observations, Info]:
        super().reset(seed=seed)
        self._batch.restart_episodes(np.ones(1, bool), self.np_random)
        return self._batch.build_observations(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, Info]:
        if self._batch.is_finished[0]:
            raise ResetNeeded("no episode is running: call reset() first")
        rewards, figures = self._batch.apply_actions(action)
        observation = self._batch.build_observations(self.np_random)[0]
        info = {name: float(values[0]) for name, values in figures.items()}
        return observation, float(rewards[0]), False, bool(self._batch.is_finished[0]), info


class BatteryVectorEnv(VectorEnv[Observations, Any, Any]):
    """``num_envs`` of ``BatteryEnv`` in one compiled loop. Each resets one step after its end."""

    def __init__(
        self,
        num_envs: int,
        homes: TraceLike | Sequence[TraceLike],
        battery: Battery = Battery(),
        tariff: TariffLike = "srp-2016",
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"`num_envs` must be at least 1, not {num_envs}")
        self._batch = EpisodeBatch(num_envs, homes, battery, tariff, _parse_options(options))
        self._has_started = False
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = _create_spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observations, Info]:
        super().reset(seed=seed)
        self._batch.restart_episodes(np.ones(self.num_envs, bool), self.np_random)
        self._has_started = True
        return self._batch.build_observations(self.np_random), {}

    def step(self, actions: Any) -> tuple[Observations, Floats, Mask, Mask, Info]:
        if not self._has_started:
            raise ResetNeeded("no episode is running: call reset() first")
        was_finished = self._batch.is_finished
        rewards, figures = self._batch.apply_actions(actions)
        if was_finished.any():
            self._batch.restart_episodes(was_finished, self.np_random)
        info: Info = figures | {f"_{name}": ~was_finished for name in figures}
        observations = self._batch.build_observations(self.np_random)
        return observations, rewards, np.zeros(self.num_envs, bool), self._batch.is_finished, info


def _parse_options(options: Info) -> EpisodeOptions:
    """Training libraries pass ``render_mode=None`` to any environment."""
    if options.pop("render_mode", None) is not None:
        raise InputError("the environment has no `render_mode`: leave it out")
    return EpisodeOptions(**options)


def _create_spaces() -> tuple[Box[Any], Box[Any]]:
    return Box(-FEATURE_BOUND, FEATURE_BOUND, (len(FEATURES),)), Box(-1.0, 1.0, (1,))


gymnasium.register(
    ENVIRONMENT_ID, f"{__name__}:BatteryEnv", vector_entry_point=f"{__name__}:BatteryVectorEnv"
)
