"""Small homes whose appliances have exactly known states, for the obfuscator and the GAN."""

import numpy as np

from loadveil.grid import Grid
from loadveil.trace import Trace

MIDNIGHT_S = 1_700_006_400


def make_home(appliances, step_s=60, other_w=0.0, zone="UTC"):
    mains_w = sum(appliances.values()) + other_w
    return Trace(Grid(MIDNIGHT_S, step_s, len(mains_w), zone), mains_w, appliances=appliances)


def make_daily_load(watts, *hours, days=3):
    """One-minute readings of an appliance that draws ``watts`` in those hours of each day."""
    return watts * np.isin(np.arange(days * 1440) // 60 % 24, hours).astype(float)


def make_fridge(days=3):
    return 70.0 * (np.arange(days * 1440) % 50 < 20)


def make_noisy_home(readings=6000, step_s=60, seed=0):
    """A meter that counts in steps of 2 W; the fan wobbles four times as much as the lamp."""
    rng = np.random.default_rng(seed)

    def appliance(watts, std_w, on):
        return on * (watts + 2 * np.rint(rng.normal(0, std_w / 2, readings)))

    tick = np.arange(readings)
    turn = tick // 300 % 4
    return make_home(
        {
            "fridge": appliance(70, 1, tick % 170 < 80),
            "lamp": appliance(400, 1.5, turn == 1),
            "fan": appliance(620, 6, turn == 3),
        },
        step_s,
    )
