"""Every load of a simulated home, among them those that follow the weather and the daylight."""

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Floats
from loadveil.household.climate import sample_drift
from loadveil.household.devices import METERED, UNMETERED
from loadveil.household.load_segments import (
    LoadSegments,
    join_segments,
    make_segments,
    split_segments,
)
from loadveil.household.routine import Household, OccupantSchedule

ALWAYS_ON = ("fridge", "freezer", "standby")
MAINS_ONLY = ("standby", "sundries", "boiler_pump", *UNMETERED)
"""The loads with no meter of their own."""


def sample_loads(
    schedule: OccupantSchedule, home: Household, rng: np.random.Generator
) -> dict[str, LoadSegments]:
    """Return each appliance's load segments, by name."""
    noon_s = schedule.climate.noon_s
    busy = np.exp(0.12 * sample_drift(noon_s, 9 * DAY_S, rng) + rng.normal(0, 0.15, len(noon_s)))
    size = (home.people / 3) ** 0.75
    activity = 1.35 * size * busy * (1 + 0.012 * (12 - schedule.climate.celsius))
    traits = np.random.default_rng([home.variant, 1])
    unusual = float(home.variant != 0)
    loads = {
        "fridge": _simulate_compressor(
            schedule, 88, 52 * traits.lognormal(0, 0.2 * unusual), 0.34, rng
        ),
        "freezer": _simulate_compressor(
            schedule, 64, 83 * traits.lognormal(0, 0.2 * unusual), 0.42, rng
        ),
        "lights": _simulate_lights(schedule, size, rng),
        "standby": _simulate_standby(schedule, 110 * size, rng),
        "sundries": _simulate_sundries(schedule, 44 * size, rng),
        "boiler_pump": _simulate_conditioning(schedule, 70, 16, -9, rng),
    }
    for name, device in (METERED | UNMETERED).items():
        loads[name] = device.simulate_use(
            schedule, activity * traits.lognormal(0, 0.3 * unusual), rng
        )
    for name, segments in loads.items():
        loads[name] = segments._replace(watts=segments.watts * traits.lognormal(0, 0.12 * unusual))
    if home.heating_kw:
        loads["heater"] = _simulate_conditioning(schedule, 1000 * home.heating_kw, 16, -16, rng)
    if home.cooling_kw:
        loads["air_conditioner"] = _simulate_conditioning(
            schedule, 1000 * home.cooling_kw, 22, 10, rng
        )
    return loads


def _make_constant_load(schedule: OccupantSchedule, watts: float) -> LoadSegments:
    noon_s = schedule.climate.noon_s
    return make_segments(noon_s[:1] - DAY_S, noon_s[-1:] + DAY_S, watts)


def _simulate_compressor(
    schedule: OccupantSchedule, watts: float, minutes: float, duty: float, rng: np.random.Generator
) -> LoadSegments:
    """Runs start with a surge and sag as the coil cools; they last longer in a warm, busy home."""
    cycles = split_segments(_make_constant_load(schedule, watts), 60 * minutes, rng)
    start_s = cycles.start_s
    warmth = 1 + 0.012 * (schedule.climate.compute_outdoor_celsius(start_s) - 12)
    opened = 1 + 0.2 * (schedule.get_awake_until_s(start_s) > start_s)
    run_s = (
        60
        * minutes
        * np.minimum(duty * warmth * opened * rng.lognormal(0, 0.07, len(start_s)), 0.59)
    )
    edges_s: list[Floats] = [
        start_s,
        start_s + 1.5,
        start_s + 50,
        start_s + run_s / 3,
        start_s + run_s,
    ]
    running_w = watts * rng.lognormal(0, 0.015, len(start_s))
    return join_segments(
        make_segments(edges_s[stage], edges_s[stage + 1], share * running_w)
        for stage, share in enumerate((6.0, 1.15, 1.03, 0.97))
    )


def _simulate_lights(
    schedule: OccupantSchedule, size: float, rng: np.random.Generator
) -> LoadSegments:
    """Rooms are lit by turns while someone is up, and mostly after dark."""
    rooms = []
    for watts, minutes, use in ((62, 70, 0.9), (95, 28, 0.5), (38, 16, 0.45), (24, 7, 0.25)):
        segments = split_segments(
            schedule.up._replace(watts=watts * schedule.up.watts), 60 * minutes, rng
        )
        darkness = np.clip(
            1 - 5 * schedule.climate.compute_sun_height((segments.start_s + segments.end_s) / 2),
            0.08,
            1,
        )
        rooms.append(segments.select(rng.random(len(darkness)) < use * size * darkness))
    return join_segments(rooms)


def _simulate_standby(
    schedule: OccupantSchedule, watts: float, rng: np.random.Generator
) -> LoadSegments:
    always = split_segments(_make_constant_load(schedule, watts), 1200, rng)
    wander = 0.07 * sample_drift(always.start_s, 9 * HOUR_S, rng) + rng.normal(
        0, 0.03, len(always.watts)
    )
    return always._replace(watts=watts * np.exp(wander))


def _simulate_sundries(
    schedule: OccupantSchedule, watts: float, rng: np.random.Generator
) -> LoadSegments:
    """Small loads that are on whenever someone is at home and awake."""
    about = split_segments(schedule.up, 900, rng)
    return about._replace(watts=watts * rng.lognormal(0, 0.6, len(about.watts)))


def _simulate_conditioning(
    schedule: OccupantSchedule,
    watts: float,
    start_celsius: float,
    full_after: float,
    rng: np.random.Generator,
) -> LoadSegments:
    """A thermostat whose duty is 100% once the air is ``full_after`` degrees past its start.

    It is turned down while people sleep or are out, and off while they are away.
    """
    cycles = split_segments(_make_constant_load(schedule, watts), 1700, rng)
    start_s = cycles.start_s
    need = (schedule.climate.compute_outdoor_celsius(start_s) - start_celsius) / full_after
    demand = np.where(schedule.get_awake_until_s(start_s + 900) > start_s + 900, 1.0, 0.3)
    demand *= np.interp(start_s, schedule.climate.noon_s, ~schedule.away) > 0.5
    duty = np.minimum(need * demand * rng.lognormal(0, 0.15, len(need)), 1)
    end_s = start_s + duty * (cycles.end_s - start_s)
    return LoadSegments(start_s, end_s, watts * rng.lognormal(0, 0.02, len(need))).select(
        duty > 0.12
    )
