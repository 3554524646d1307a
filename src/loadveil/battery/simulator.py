"""Simulate a battery: clip the controller's target power to the plant's limits."""

import math
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

import numpy as np

from loadveil.battery.away.mode import AwayMode
from loadveil.battery.away.summary import AwaySummary, compute_hidden_hours
from loadveil.battery.controller import Chunk, Controller, Reporting, State, request_targets
from loadveil.battery.counterflow import Counterflow
from loadveil.battery.lag.transients import add_lag
from loadveil.battery.methods import get_controller_name
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery, round_pass_through, simulate_plant
from loadveil.battery.run import Run
from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, Floats, Mask
from loadveil.progress import track_progress
from loadveil.tariff import PRESETS, Tariff
from loadveil.trace import Trace

CHUNK_READINGS = 2**17
_TOLERANCE_W = 1e-3


def simulate_battery(
    trace: Trace,
    battery: Battery,
    tariff: Tariff | None,
    controller: Controller,
    seed: int | None,
    options: HomeOptions = HomeOptions(),
) -> Run:
    """With days away, the cost of hiding them is the difference from a second run without."""
    check_trace(trace, tariff)
    is_away = options.find_away_readings(trace)
    first = deepcopy(controller) if options.hides_away else None
    run = _simulate_run(trace, battery, tariff, controller, seed, options, is_away)
    if first is None or run.away is None:
        return run
    plain, cost = _simulate_run(trace, battery, tariff, first, seed, options, is_away & False), None
    if run.saved_after_wear is not None and plain.saved_after_wear is not None:
        cost = (plain.saved_after_wear - run.saved_after_wear) / run.away.days
    return replace(run, away=replace(run.away, extra_cost_per_day=cost), without_away=plain)


def _simulate_run(
    trace: Trace,
    battery: Battery,
    tariff: Tariff | None,
    controller: Controller,
    seed: int | None,
    options: HomeOptions,
    is_away: Mask,
) -> Run:
    pass_through = trace.find_pass_through(options.pass_through)
    pass_through_w, counterflow = trace.sum_appliances_w(pass_through), Counterflow(trace, battery)
    net_w, bounds_w = counterflow.net_w - pass_through_w, round_pass_through(pass_through_w)
    net_w.flags.writeable = False
    target_w, meter_w, stored_kwh, dump_w = np.zeros((4, len(trace)))
    states: tuple[State, State] = {}, {}
    rng, level_kwh, prices = np.random.default_rng(seed), 0.0, tariff or PRESETS["flat"]
    away_days = int(np.count_nonzero(is_away & trace.present)) * trace.step_s / DAY_S
    mode = AwayMode(
        1000 * options.dump_load_kw, options.dump_limit_kwh or math.inf, options.curtail
    )
    for rows in track_progress(_split_chunks(bounds_w, is_away), "Simulating the battery"):
        public = (
            None if trace.solar is None else trace.solar[rows],
            None,
            float(bounds_w[rows.start]),
        )
        chunk = Chunk(trace.grid[rows], net_w[rows], level_kwh, battery, prices, rng, *public)
        if away_days:
            target_w[rows], dump_w[rows] = mode.advance(
                controller, states, chunk, is_away[rows.start]
            )
        else:
            target_w[rows] = request_targets(controller, states[0], chunk)
        meter_w[rows], stored_kwh[rows] = simulate_plant(
            chunk.plant, level_kwh, chunk.net_w + dump_w[rows], target_w[rows]
        )
        level_kwh = float(stored_kwh[rows.stop - 1])
    stored_kwh.flags.writeable = False
    facts = controller.facts(states[0]) if isinstance(controller, Reporting) else {}
    meter, discharged_kwh = counterflow.compute_flows(
        meter_w + pass_through_w, meter_w != net_w, dump_w
    )
    if options.lag_s is not None:
        meter = add_lag(meter, trace.net_w + dump_w, options, rng)
    exposed_minutes = (
        np.count_nonzero(np.abs(meter_w - target_w) > _TOLERANCE_W) * trace.step_s / 60
    )
    figures = stored_kwh, discharged_kwh, battery, tariff, float(exposed_minutes)
    run = Run(get_controller_name(controller), trace, meter, *figures, facts, pass_through)
    if not away_days:
        return run
    hidden_hours = compute_hidden_hours(trace.grid, is_away, target_w - meter_w)
    away = AwaySummary(away_days, trace.grid.sum_kwh(dump_w) / away_days, None, hidden_hours)
    return replace(run, dump_w=dump_w, away=away)


def _split_chunks(pass_through_w: Floats, is_away: Mask) -> list[slice]:
    """Split where either changes, since a chunk has one set of limits and one mode."""
    changes = np.flatnonzero((np.diff(pass_through_w) != 0) | np.diff(is_away)) + 1
    count = len(pass_through_w)
    edges = np.union1d(changes, [*range(0, count, CHUNK_READINGS), count])
    return [slice(first, end) for first, end in pairwise(edges.tolist())]


def check_trace(trace: Trace, tariff: Tariff | None) -> None:
    trace.require_readings()
    if trace.step_s > HOUR_S:
        raise InputError(
            f"the readings are {trace.step_s / HOUR_S:g} hours apart: "
            "a battery needs at least one reading an hour"
        )
    if trace.export is None and np.nanmin(trace.mains) < 0:
        raise InputError("mains is import, and cannot be negative: put the flow back in export")
    if tariff:
        tariff.prices(trace.grid, trace.present)  # raises for any span that has no price
