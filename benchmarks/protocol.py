"""How battery controllers are scored: whole days at one-minute steps, after a warm-up."""

from dataclasses import replace

import numpy as np
from harness import DATA

import loadveil
from loadveil.grid import DAY_S, Grid
from loadveil.tariff import PriceSeries

WARM_UP_DAYS = 20


def make_ideal_battery(capacity_kwh):
    """The papers' battery: lossless, with no wear and ample power."""
    return loadveil.Battery(capacity_kwh=capacity_kwh, power_kw=20, efficiency=1, wear_per_kwh=0)


def select_complete_days(name, maximum=None):
    """A home's 24-hour local days that are 95% measured, interpolated and joined end to end."""
    home = loadveil.read(DATA / f"{name}.parquet")
    home = home.resample(max(home.step_s, 60))
    per_day, day = DAY_S // home.step_s, home.grid.day - home.grid.day[0]
    complete = (np.bincount(day) == per_day) & (np.bincount(day, home.present) >= 0.95 * per_day)
    rows = np.flatnonzero(complete[day])[: maximum and maximum * per_day]

    def joined(values):
        known = np.flatnonzero(~np.isnan(values))
        return np.interp(rows, known, values[known])

    start_s = int(home.grid.local_s[rows[0]])
    return home.map_columns(Grid(start_s, home.step_s, len(rows), "UTC"), joined)


def add_solar(home, factor):
    net_w = home.net_w - (factor - 1) * home.solar
    return replace(home.metered(net_w), solar=factor * home.solar)


def shift_agile_prices(home):
    """Octopus Agile's prices, moved by whole weeks to the home's dates, on its wall clock."""
    agile = loadveil.load_tariff(DATA / "prices" / "octopus_agile.csv")
    start_s = int(agile.edges_s[0])
    grid = Grid(start_s, 1800, (int(agile.edges_s[-1]) - start_s) // 1800, "Europe/London")
    prices = agile.prices(grid, np.zeros(grid.count, dtype=bool))
    known = ~np.isnan(prices.buy)
    wall_s = np.arange(grid.start_s, grid.end_s + 1, 1800)
    buy, sell = (np.interp(wall_s[:-1], grid.local_s[known], side[known]) for side in prices)
    weeks = -((home.grid.start_s - start_s) // (7 * DAY_S))
    return PriceSeries(wall_s - weeks * 7 * DAY_S, buy, sell, name="Agile", currency="£")


def drop_warm_up(run):
    """The run without its warm-up. Wear is prorated."""
    rows = slice(WARM_UP_DAYS * DAY_S // run.home.step_s, None)
    scored = replace(
        run, home=run.home[rows], meter=run.meter[rows], stored_kwh=run.stored_kwh[rows]
    )
    return replace(scored, discharged_kwh=run.discharged_kwh * scored.days / run.days)


def list_london_homes(is_held_out=True):
    """Every second home is held out. Defaults were chosen on the others."""
    return [f"london/{path.stem}" for path in sorted((DATA / "london").glob("*.parquet"))][
        is_held_out::2
    ]
