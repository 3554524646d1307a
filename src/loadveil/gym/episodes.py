"""Episodes that advance together, through the simulator's own plant step."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from loadveil.battery.controller import Chunk
from loadveil.battery.counterflow import Counterflow
from loadveil.battery.plant import (
    Battery,
    Plant,
    compute_cost,
    grant,
    restrict_plant,
    round_pass_through,
)
from loadveil.battery.simulator import check_trace
from loadveil.compiling import kernel
from loadveil.errors import InputError
from loadveil.formats.arguments import TariffLike, TraceLike, as_trace
from loadveil.formats.tariffs.loading import load_tariff
from loadveil.grid import DAY_S, Floats, Ints, Mask
from loadveil.gym.observations import (
    Observations,
    build_observations,
    compute_inputs,
    convert_actions,
)
from loadveil.settings import Settings
from loadveil.tariff import Tariff
from loadveil.trace import Trace, Watts


class EpisodeOptions(Settings):
    """An episode's length, and its reward."""

    episode_days: float | None = Field(7.0, gt=0)
    """Measured days in an episode, from a random reading of a random home. None is a whole home."""
    change_cost_per_kw: float = Field(0.0, ge=0)
    """Money taken off the reward for each kW by which the meter changes: a proxy for the leak."""
    pass_through: tuple[str, ...] | None = None
    """Columns that the battery neither serves nor hides. By default, a car's charger."""


class EpisodeBatch:
    """``count`` episodes over the homes' readings. A gap freezes the battery, and is no step."""

    def __init__(
        self,
        count: int,
        homes: TraceLike | Sequence[TraceLike],
        battery: Battery,
        tariff: TariffLike,
        options: EpisodeOptions,
    ) -> None:
        given = homes if isinstance(homes, Sequence) and not isinstance(homes, str) else [homes]
        traces = list(map(as_trace, given))
        if len({trace.step_s for trace in traces}) != 1:
            raise InputError("give at least one home, and resample all of them to one step")
        step_s, prices = traces[0].step_s, load_tariff(tariff, traces[0].zone)
        inputs, readings = zip(
            *(_tabulate_home(trace, battery, prices, options.pass_through) for trace in traces),
            strict=True,
        )
        self._inputs, self._readings = np.concatenate(inputs), np.concatenate(readings)
        self._home_sizes = np.array([len(rows) for rows in readings])
        self._home_ends = self._home_sizes.cumsum()
        self._lengths = self._home_sizes
        if options.episode_days is not None:
            self._lengths = self._lengths.clip(
                max=max(int(options.episode_days * DAY_S / step_s), 1)
            )
        self._battery, self._plant = battery, (*battery.build_plant(step_s),)
        self._costs = battery.get_wear_per_kwh(prices), options.change_cost_per_kw
        self._rows, self._ends = np.zeros((2, count), np.int64)
        self._stored_kwh, self._meter_w = np.zeros((2, count))

    @property
    def is_finished(self) -> Mask:
        """Which episodes have taken their last step, or have not started."""
        return np.asarray(self._rows == self._ends)

    def restart_episodes(self, is_selected: Mask, rng: np.random.Generator) -> None:
        """Start the selected episodes anew. The battery starts empty, so no energy is free."""
        homes = rng.integers(len(self._home_ends), size=np.count_nonzero(is_selected))
        lengths = self._lengths[homes]
        ends = self._home_ends[homes] - rng.integers(self._home_sizes[homes] - lengths + 1)
        self._rows[is_selected], self._ends[is_selected] = ends - lengths, ends
        self._stored_kwh[is_selected] = self._meter_w[is_selected] = 0.0

    def build_observations(self, rng: np.random.Generator) -> Observations:
        """A finished episode observes its next reading, or repeats the last one of its home."""
        homes = np.searchsorted(self._home_ends, self._ends)
        inputs = self._inputs[np.minimum(self._rows, self._home_ends[homes] - 1)]
        return build_observations(inputs, self._battery, self._stored_kwh, self._meter_w, rng)

    def apply_actions(self, actions: ArrayLike) -> tuple[Floats, dict[str, Floats]]:
        """Advance the unfinished episodes, and return the rewards and the figures for ``info``."""
        target_w = convert_actions(actions, self._battery, len(self._rows))
        state = self._rows, self._ends, self._stored_kwh, self._meter_w
        rewards, saved, net_w, meter_w = _step_episodes(
            self._plant, self._readings, state, target_w, self._costs
        )
        return rewards, {"saved_after_wear": saved, "net_w": net_w, "meter_w": meter_w}


def _tabulate_home(
    home: Trace, battery: Battery, tariff: Tariff, pass_through: Iterable[str] | None
) -> tuple[Observations, Floats]:
    """Return each measured reading's inputs, and its columns for ``_step_episodes``."""
    check_trace(home, tariff)
    pass_through_w = home.sum_appliances_w(home.find_pass_through(pass_through))
    net_w = Counterflow(home, battery).net_w - pass_through_w
    chunk = Chunk(home.grid, net_w, 0.0, battery, tariff, np.random.default_rng(), home.solar)
    prices = tariff.prices(home.grid, home.present)
    readings = np.column_stack([net_w, pass_through_w, round_pass_through(pass_through_w), *prices])
    return compute_inputs(chunk), readings[home.present]


@kernel
def _step_episodes(
    limits: tuple[float, ...],
    readings: Floats,
    state: tuple[Ints, Ints, Floats, Watts],
    target_w: Watts,
    costs: tuple[float, float],
) -> Floats:
    """Return each episode's reward, saving after wear, and net load and meter power in W."""
    (rows, ends, stored_kwh, last_meter_w), (wear_per_kwh, change_cost_per_kw) = state, costs
    plant, results = Plant(*limits), np.zeros((4, len(rows)))
    for i in range(len(rows)):
        if rows[i] == ends[i]:
            continue
        net_w, pass_through_w, bound_w, buy, sell = readings[rows[i]]
        meter_w, stored_kwh[i] = grant(
            restrict_plant(plant, bound_w), stored_kwh[i], net_w, target_w[i]
        )
        without_w, with_w = net_w + pass_through_w, meter_w + pass_through_w
        saved = compute_cost(without_w, buy, sell) - compute_cost(with_w, buy, sell)
        saved = (saved - wear_per_kwh * max(net_w - meter_w, 0.0)) * plant.kwh_per_w
        reward = saved - change_cost_per_kw * abs(meter_w - last_meter_w[i]) / 1000
        results[0, i] = reward
        results[1, i] = saved
        results[2, i] = without_w
        results[3, i] = with_w
        last_meter_w[i] = meter_w
        rows[i] += 1
    return results
