"""Each inverter profile's saving and timing leak, on a simulated inverter with its delay and step.

Usage: live_inverters.py [PROFILE[:METHOD] ...]. Each takes about two minutes. The meter is the
simulated grid power of every second, not what the polled sensors report. To save time, the loop
ticks every 10 s and at each poll that brings a new reading, and every second only while actions
are queued.
"""

import math
import sys
import tempfile
from collections import deque
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import print_table
from live_lag import BATTERY, TARIFF, ZONE, compute_figures, jitter_home

from loadveil import Trace, hide
from loadveil.evaluation.leaks import Leaks
from loadveil.live.assembly import build_loop
from loadveil.live.config import Config
from loadveil.live.drivers.home_assistant import driver
from loadveil.live.drivers.home_assistant.inverters.profile import PROFILE_FILES
from loadveil.live.drivers.simulated import Inverter, SimulatedSettings

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from live.makes import MAKES, InProcessCore
from live.rig import ManualClock

HOME, DAYS, SEED, MAX_TICK_S = "refit_house20", 28, 1, 10
IDEAL_SEEDS = range(1, 9)
SLOT_PROFILES = "deye", "givenergy"
WEEK_S = 7 * 86400


def build_config(name, directory, **settings):
    device = {
        "kind": "home-assistant",
        "host": "in-process.invalid",
        "grid_power": "sensor.grid",
        "battery_power": "sensor.battery",
        "charge": "sensor.charge",
        "minimum_charge": 10,
        "learn_from_recorder": False,
        "profile": name,
        "parameters": dict(MAKES[name].parameters),
        "memory": "flash" if name in SLOT_PROFILES else "ram",
    }
    paths = {"state": directory / "state.json", "history": directory}
    return Config(
        timezone=ZONE,
        tariff="srp-2016",
        control=True,
        export_mask=name not in SLOT_PROFILES,
        battery=BATTERY,
        device=device,
        **paths,
        **settings,
    )


def simulate_meter(name, config, home):
    """Return the meter, and the actions called each day. A gap holds the last load."""
    profile, inverter = config.device.inverter, Inverter(SimulatedSettings(), BATTERY, 0.0)
    core = InProcessCore(name, profile, inverter)
    weeks = (ManualClock().wall_s - home.grid.start_s) // WEEK_S  # the service rejects past years
    clock = ManualClock(start_s := home.grid.start_s + weeks * WEEK_S)
    grid_w, tick_s = np.empty(len(home)), math.gcd(int(profile.poll_s), MAX_TICK_S)
    with (
        patch.object(driver, "HomeAssistantClient", lambda *_: core),
        patch("loadveil.live.control.loop.StateFile.save", lambda *_: None),
    ):
        loop, device = build_loop(config, seed=SEED, clock=clock)
        handover, poll_s, second = device._handover, profile.poll_s, 0
        is_change = (np.diff(home.mains, prepend=np.inf) != 0) & home.present
        next_changes_s = deque([*np.flatnonzero(is_change).tolist(), len(home)])
        while second < len(grid_w):
            if second == next_changes_s[0]:
                inverter.load_w = home.mains.item(next_changes_s.popleft())
            core.make.now_s, clock.elapsed_s, clock.wall_s = second - 1, second, start_s + second
            core.advance_second()
            is_due = second % MAX_TICK_S == 0 or handover._queue
            if second % poll_s == 0:
                before = core.reading
                core.poll_sensors()
                is_due = is_due or core.reading != before
            if is_due:
                loop.tick()
            # These seconds pass at once, if nothing would change in them.
            span_s = min(tick_s - second % tick_s, next_changes_s[0] - second)
            span_s = min(span_s, core.idle_s)
            if handover._queue or not inverter.is_steady(span_s):
                span_s = 1
            grid_w[second : second + span_s] = inverter.run(span_s)
            second += span_s
    meter = Trace(home.grid, np.maximum(grid_w, 0), np.maximum(-grid_w, 0))
    return meter.resample(900), core.write_count / home.grid.days


def generate_rows(runs):
    home = jitter_home(HOME)[: DAYS * 86400]
    raw = home.resample(900)
    leaks = Leaks(raw)

    def format_figures(figures):
        import_leak, _, both_leak, export_wh, saving = figures
        return f"{saving:.1%}", f"{import_leak:.3f}", f"{both_leak:.3f}", f"{export_wh:.0f}"

    minutes = home.resample(60)
    ideal = [
        compute_figures(raw, leaks, hide(minutes, BATTERY, TARIFF, seed=seed).meter.resample(900))
        for seed in IDEAL_SEEDS
    ]
    for label, reduce in ("mean", np.mean), ("lowest", np.min), ("highest", np.max):
        yield f"Ideal device, {label}", "", "veil", "", "", *format_figures(reduce(ideal, 0)), ""
    for run in runs:
        name, _, method = run.partition(":")
        with tempfile.TemporaryDirectory() as directory:
            config = build_config(name, Path(directory), method=method or "veil")
            meter, actions = simulate_meter(name, config, home)
        profile = config.device.inverter
        setup = (
            profile.name,
            profile.control,
            config.method,
            int(profile.poll_s),
            int(profile.delay_s),
        )
        yield *setup, *format_figures(compute_figures(raw, leaks, meter)), f"{actions:.0f}"


if __name__ == "__main__":
    scheduled = (f"{name}:scheduled-charge" for name in SLOT_PROFILES)
    headers = [
        "Make",
        "Control",
        "Method",
        "Poll (s)",
        "Delay (s)",
        "Saving",
        "Import",
        "Import and export",
        "Export, Wh a day",
        "Actions a day",
    ]
    print_table(headers, generate_rows(sys.argv[1:] or [*PROFILE_FILES, *scheduled]))
