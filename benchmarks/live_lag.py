"""What an inverter's lag adds to the timing leak: 42 days of a measured home through the live loop.

Usage: live_lag.py [HOME ...]. It takes about seven minutes a home. The device has its default
delay of 1 s and ramp of 400 W/s.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import DATA, print_table

from loadveil import Battery, Grid, Trace, hide, load_tariff, read, write
from loadveil.evaluation.leaks import Leaks
from loadveil.live.assembly import build_loop
from loadveil.live.config import Config

DAYS, SEEDS, ZONE = 42, (1, 2), "Europe/London"
BATTERY = Battery(capacity=5, power=3, grid_limit=5.7)
TARIFF = load_tariff("srp-2016")


def jitter_home(name):
    """The home, with each change of load moved to a random second.

    Left on the data's own grid, none would fall in an interval's last seconds, when it is too late
    to trim.
    """
    home = read(DATA / "homes" / f"{name}.parquet")
    first = int(np.argmax(home.grid.second_of_day == 0))
    home = home[first : first + DAYS * 86400 // home.step_s]
    shifts_s = np.random.default_rng(0).integers(home.step_s, size=len(home) - 1)
    edges_s = home.grid.epoch_s[1:] - home.step_s // 2 + shifts_s
    mains = np.repeat(home.mains, np.diff([home.grid.start_s, *edges_s, home.grid.end_s]))
    return Trace(Grid(home.grid.start_s, 1, len(mains), ZONE), mains)


def simulate_live_meter(directory, seed, export_mask):
    config = Config(
        timezone=ZONE,
        tariff="srp-2016",
        control=True,
        export_mask=export_mask,
        state=directory / "state.json",
        history=directory,
        battery=BATTERY,
        device={"kind": "simulated", "load": directory / "home.parquet", "days": DAYS},
    )
    config.state.unlink(missing_ok=True)
    loop, device = build_loop(config, seed=seed)
    clock = device.clock
    loop.tick()
    while clock.wait():
        loop.tick()
    loop.finish()
    return read(loop.ledger.meter.path, tz=ZONE)


def compute_figures(raw, leaks, meter):
    """The leak from each register alone and from both; the export in Wh a day; and the saving."""
    export_w = meter.mains * 0 if meter.export is None else meter.export
    registers = Trace(meter.grid, meter.mains), Trace(meter.grid, export_w), meter
    findings = [leaks.timing(trace) for trace in registers]
    saving = 1 - TARIFF.bill(meter.on(raw.grid)) / TARIFF.bill(raw)
    return *(finding.protected.value for finding in findings), 24 * np.nanmean(export_w), saving


def generate_rows(name, directory):
    home = jitter_home(name)
    write(home, directory / "home.parquet")
    raw, minutes = home.resample(900), home.resample(60)
    leaks = Leaks(raw)

    def row(label, meters):
        *means, export_wh, saving = np.mean(
            [compute_figures(raw, leaks, meter) for meter in meters], axis=0
        )
        return name, label, *(f"{leak:.3f}" for leak in means), f"{export_wh:.0f}", f"{saving:.1%}"

    def simulate_meters(**options):
        runs = (hide(minutes, BATTERY, TARIFF, seed=seed, **options) for seed in SEEDS)
        return [run.meter.resample(900) for run in runs]

    yield row("No lag", simulate_meters())
    for label, is_masked in (("no mask", False), ("masked", True)):
        yield row(f"Live, {label}", (simulate_live_meter(directory, s, is_masked) for s in SEEDS))
        yield row(f"Formula, {label}", simulate_meters(lag=1, export_mask=is_masked))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        homes = sys.argv[1:] or ["refit_house20"]
        headers = ["Home", "Run", "Import", "Export", "Both", "Export, Wh a day", "Saving"]
        print_table(headers, (row for name in homes for row in generate_rows(name, Path(scratch))))
