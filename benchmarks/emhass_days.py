"""Seconds that EMHASS takes to plan each day of the quarter-hours on standard input.

The columns are the load and the solar output in W, and the import and export prices. The argument
is the export limit in W. It runs in EMHASS's own environment, with Loadveil's default battery.
"""

import asyncio
import logging
import sys
import time
from pathlib import Path

import emhass
import numpy as np
import pandas as pd
from emhass import utils
from emhass.optimization import Optimization

SAMPLED_EVERY = 12  # days, since a year with export would take a quarter of an hour

logger = logging.getLogger("emhass")
logger.setLevel(logging.ERROR)
root = Path(emhass.__file__).parent
paths = {"root_path": root, "data_path": root / "data"}
paths["associations_path"] = root / "data" / "associations.csv"
config = asyncio.run(utils.build_config(paths, logger, root / "data" / "config_defaults.json"))
config.update(
    optimization_time_step=15,
    set_use_battery=True,
    set_use_pv=True,
    set_nodischarge_to_grid=not float(sys.argv[1]),
    maximum_power_to_grid=float(sys.argv[1]) or 9000,
    number_of_deferrable_loads=0,
    set_nocharge_from_grid=False,
    battery_nominal_energy_capacity=10_000,
    battery_charge_power_max=5000,
    battery_discharge_power_max=5000,
    battery_minimum_state_of_charge=0,
    battery_maximum_state_of_charge=1,
)
params = asyncio.run(utils.build_params(paths, {"time_zone": "UTC"}, config, logger))
settings = utils.get_yaml_parse(params, logger)
planner = Optimization(*settings, "unit_load_cost", "unit_prod_price", "profit", paths, logger)
index = pd.date_range("2025-01-01", periods=96, freq="15min", tz="UTC")


def plan_day(day):
    load_w, solar_w, buy, sell = (pd.Series(column, index) for column in day.T)
    prices = pd.DataFrame({"unit_load_cost": buy, "unit_prod_price": sell})
    result = planner.perform_dayahead_forecast_optim(prices, solar_w, load_w)
    assert result["P_batt"].notna().all(), "EMHASS made no plan"


days = np.loadtxt(sys.stdin).reshape(-1, 96, 4)
plan_day(days[0])
sample, began = days[::SAMPLED_EVERY], time.perf_counter()
for day in sample:
    plan_day(day)
print((time.perf_counter() - began) * len(days) / len(sample))
