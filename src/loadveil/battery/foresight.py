"""The perfect-foresight bound: the cheapest operation of a battery, knowing the whole future."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from loadveil.battery.counterflow import Counterflow
from loadveil.battery.plant import Battery, round_pass_through
from loadveil.battery.run import Run
from loadveil.battery.thresholds import operate_optimally
from loadveil.formats.arguments import TariffLike
from loadveil.formats.tariffs.loading import load_tariff
from loadveil.tariff import Tariff
from loadveil.trace import Trace, Watts

_LIMIT_SHARES = (0.0, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0)  # of the grid limit


def foresight(
    trace: Trace, battery: Battery, tariff: TariffLike, pass_through: Iterable[str] | None = None
) -> Run:
    """The run with the least bill plus wear. It is a bound on the saving, not a controller.

    Where that pays, it alternates between charging and discharging within one interval. Under a
    demand charge it is the best of several import limits, and does not shave the load's own peaks.
    """
    tariff, pass_through = load_tariff(tariff, trace.zone), trace.find_pass_through(pass_through)
    runs = (
        _operate_battery(trace, battery, tariff, pass_through, limits_w)
        for limits_w in _iterate_import_limits(trace, battery, tariff)
    )
    if not tariff.demand_charges:
        return next(runs)
    return max(runs, key=lambda run: run.saved_after_wear or 0.0)


def _iterate_import_limits(trace: Trace, battery: Battery, tariff: Tariff) -> Iterator[Watts]:
    """Yield no limit, then limits that are at least each month's own billed peak."""
    yield np.full(len(trace), np.inf)
    _, starts = np.unique(trace.grid.local_s.astype("M8[s]").astype("M8[M]"), return_index=True)
    own_peaks_w = np.full(len(trace), np.inf)
    for charge in tariff.demand_charges:
        is_charged = charge.get_mask(trace.grid)
        for rows in map(slice, starts, [*starts[1:], len(trace)], strict=True):
            peak_w = 1000 * (charge.compute_demand_kw(trace.grid[rows], trace.mains[rows]) or 0.0)
            own_peaks_w[rows] = np.fmin(
                own_peaks_w[rows], np.where(is_charged[rows], peak_w, np.inf)
            )
    for share in _LIMIT_SHARES:
        yield np.maximum(own_peaks_w, share * 1000 * battery.grid_limit_kw)


def _operate_battery(
    trace: Trace, battery: Battery, tariff: Tariff, pass_through: tuple[str, ...], limits_w: Watts
) -> Run:
    plant, wear = battery.build_plant(trace.step_s), battery.get_wear_per_kwh(tariff)
    buy, sell = tariff.prices(trace.grid, trace.present)
    counterflow = Counterflow(trace, battery, allowed=(buy - wear) * battery.efficiency > sell)
    net_w, pass_through_w = counterflow.net_w, trace.sum_appliances_w(pass_through)
    steps = net_w, pass_through_w, round_pass_through(pass_through_w), buy, sell, limits_w
    import_w, export_w, discharge_w, stored_kwh = operate_optimally(plant, steps, wear)
    meter, discharged_kwh = counterflow.compute_flows(meter_w := import_w - export_w, True)
    discharged_kwh += trace.grid.sum_kwh(discharge_w - np.maximum(net_w - meter_w, 0.0))
    if meter.export is not None:
        both_w = np.minimum(import_w, export_w)
        meter = replace(meter, mains=meter.mains + both_w, export=meter.export + both_w)
    figures = stored_kwh, discharged_kwh, battery, tariff, 0.0
    return Run("foresight", trace, meter, *figures, pass_through=pass_through)
