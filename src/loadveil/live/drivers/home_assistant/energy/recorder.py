"""The home's history, from the statistics that Home Assistant's recorder keeps."""

import time
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, Grid
from loadveil.live.drivers.home_assistant.connector import Requester, open_session
from loadveil.live.drivers.home_assistant.energy.preferences import EnergyPreferences
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer
from loadveil.trace import Trace, Watts

_PERIODS = frozendict({60: "hour", 5: "5minute"})
_PAGE_ROWS = 720
_FLOWS = (
    ("grid", "stat_energy_from"),
    ("grid", "stat_energy_to"),
    ("solar", "stat_energy_from"),
    ("battery", "stat_energy_from", "stat_energy_to_home", "stat_energy_to_grid"),
    ("battery", "stat_energy_to", "stat_energy_from_grid", "stat_energy_from_solar"),
)


def read_recorder(
    server: HomeAssistantServer,
    days: int = 365,
    minutes: Literal[5, 60] = 60,
    *,
    metered: bool = False,
) -> Trace:
    """Return the last ``days`` of the Energy dashboard's import, export and solar.

    A battery's flows are removed, which leaves the home's own load minus its solar, unless
    ``metered`` is true. By default the recorder keeps 5-minute rows for only 10 days.
    """
    if not 1 <= days <= 3660:
        raise InputError("`days` must be from 1 to 3660")
    step_s, end_s = 60 * minutes, int(time.time()) // HOUR_S * HOUR_S
    with open_session(server) as request:
        preferences = EnergyPreferences(request)
        if not preferences.list_values(*_FLOWS[0]):
            raise InputError("Home Assistant's Energy dashboard has no grid import: add it there")
        zone = request("get_config")["time_zone"]
        grid = Grid(end_s - days * DAY_S, step_s, days * DAY_S // step_s, zone)
        import_w, export_w, solar_w, discharge_w, charge_w = (
            [_read_statistic(request, name, grid) for name in preferences.list_values(*flow)]
            for flow in _FLOWS
        )
    rows = np.flatnonzero(~np.isnan(import_w).all(axis=0))
    if len(rows) < 2:
        raise InputError(f"the recorder has no grid import in the last {days} days")
    mains, export = _sum_flows(import_w, grid), _sum_flows(export_w, grid)
    if (discharge_w or charge_w) and not metered:
        net_w = mains - export + _sum_flows(discharge_w, grid) - _sum_flows(charge_w, grid)
        mains, export = np.maximum(net_w, 0.0), np.maximum(-net_w, 0.0)
    solar = _sum_flows(solar_w, grid) if solar_w else None
    return Trace(grid, mains, export if export_w else None, solar)[rows[0] : rows[-1] + 1]


def _read_statistic(request: Requester, name: str, grid: Grid) -> Watts:
    """Return one energy statistic as mean power, a page at a time."""
    kwh = np.full(grid.count, np.nan)
    for first in range(0, grid.count, _PAGE_ROWS):
        page = grid[first : first + _PAGE_ROWS]
        result = request(
            "recorder/statistics_during_period",
            start_time=datetime.fromtimestamp(page.start_s, UTC).isoformat(),
            end_time=datetime.fromtimestamp(page.end_s, UTC).isoformat(),
            statistic_ids=[name],
            period=_PERIODS[grid.step_s // 60],
            units={"energy": "kWh"},
            types=["change"],
        )
        if result is None:
            raise InputError(f"Home Assistant's recorder gives no statistics for {name}")
        for row in result.get(name, ()):
            index = (round(row["start"] / 1000) - grid.start_s) // grid.step_s
            if 0 <= index < grid.count and row["change"] is not None and row["change"] >= 0:
                kwh[index] = row["change"]
    kwh[1:][np.isnan(kwh[:-1])] = np.nan  # a change after a gap includes the gap's energy
    watts: Watts = kwh / grid.kwh_per_w
    return watts


def _sum_flows(flows_w: list[Watts], grid: Grid) -> Watts:
    """A flow is 0 before its first row and after its last, when its sensor did not exist."""
    total_w = np.zeros(grid.count)
    for watts in flows_w:
        if (rows := np.flatnonzero(~np.isnan(watts))).size:
            total_w[rows[0] : rows[-1] + 1] += watts[rows[0] : rows[-1] + 1]
    return total_w
