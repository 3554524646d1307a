"""What a policy observes and what its action means, in the environment and as a controller."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loadveil.battery.controller import Chunk
from loadveil.battery.plant import Battery
from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints, is_weekend
from loadveil.tariff import Tariff
from loadveil.trace import Watts

type Observations = NDArray[np.float32]

FEATURES = (
    *("stored_share", "last_meter_kw", "noise"),
    *("net_kw", "solar_kw", "time_sine", "time_cosine", "is_weekend", "buy", "sell"),
    *("buy_1_to_6_h", "buy_7_to_12_h", "buy_13_to_18_h", "buy_19_to_24_h"),
)
"""The entries of an observation. Prices are multiples of the tariff's mean import price."""
FEATURE_BOUND = 1000.0
_STATE_FEATURE_COUNT = 3
_BLOCK_HOURS = 6


def compute_inputs(chunk: Chunk) -> Observations:
    """Return the features that no action changes, as one row for each measured reading."""
    grid, tariff = chunk.grid, chunk.tariff
    rows = np.flatnonzero(~np.isnan(chunk.net_w))
    angle = 2 * np.pi * grid.second_of_day[rows] / DAY_S
    prices = np.column_stack(tariff.prices(grid, ~np.isnan(chunk.net_w)))[rows]
    columns = (
        chunk.net_w[rows] / 1000,
        chunk.get_solar_w()[rows] / 1000,
        np.sin(angle),
        np.cos(angle),
        is_weekend(grid.day[rows]),
        np.hstack([prices, _forecast_blocks(tariff, grid, rows)]) / (abs(tariff.mean_price) or 1),
    )
    return np.column_stack(columns).astype(np.float32)


def _forecast_blocks(tariff: Tariff, grid: Grid, rows: Ints) -> Floats:
    """Return the mean import price of the next four blocks, as forecast at the last publication."""
    publication_s = math.ceil(tariff.planning_hour) * HOUR_S
    elapsed_s = (grid.local_s[rows] - publication_s) % DAY_S
    starts_s, plan = np.unique(grid.epoch_s[rows] - elapsed_s, return_inverse=True)
    cumulative = np.zeros((len(starts_s), 49))
    for totals, start_s in zip(cumulative, starts_s.tolist(), strict=True):
        totals[1:] = tariff.forecast(Grid(start_s, HOUR_S, 48, grid.zone), start_s).buy.cumsum()
    edges = elapsed_s[:, None] // HOUR_S + np.arange(1, 26, _BLOCK_HOURS)
    return np.asarray(np.diff(cumulative[plan[:, None], edges]) / _BLOCK_HOURS)


def build_observations(
    inputs: Observations,
    battery: Battery,
    stored_kwh: Floats | float,
    last_meter_w: Watts | float,
    rng: np.random.Generator,
) -> Observations:
    """Return ``FEATURES`` for one row of ``inputs``, or for each of several.

    ``noise`` is uniform on 0 to 1, so that a deterministic policy can randomise the meter.
    """
    observations = np.empty((*inputs.shape[:-1], len(FEATURES)), np.float32)
    observations[..., 0] = stored_kwh / battery.capacity_kwh
    observations[..., 1] = last_meter_w / 1000
    observations[..., 2] = rng.random(inputs.shape[:-1])
    observations[..., _STATE_FEATURE_COUNT:] = inputs
    return observations.clip(-FEATURE_BOUND, FEATURE_BOUND, out=observations)


def convert_actions(actions: ArrayLike, battery: Battery, count: int) -> Watts:
    """Return the target meter power in W of ``count`` actions: -1 to 1 times the grid limit."""
    shares = np.asarray(actions, np.float64).ravel()
    if len(shares) != count or np.isnan(shares).any():
        raise InputError("an action must be one number from -1 to 1 for each environment")
    return np.asarray(shares.clip(-1, 1) * (1000 * battery.grid_limit_kw))
