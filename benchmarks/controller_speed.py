"""A year of minutes through each controller, and Veil beside 365 of EMHASS's day plans.

EMHASS needs an environment of its own. Give that environment's Python to include it:

    python benchmarks/controller_speed.py [EMHASS_PYTHON]
"""

import io
import subprocess
import sys
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
from harness import measure_best_seconds, print_table
from protocol import select_complete_days, shift_agile_prices

from loadveil import Battery, hide, load_tariff
from loadveil.battery.foresight import foresight
from loadveil.battery.methods import CONTROLLERS


def measure_emhass_seconds(home, battery, tariff):
    quarters = home.resample(900)
    solar_w = np.zeros(len(quarters)) if quarters.solar is None else np.fmax(quarters.solar, 0)
    prices = load_tariff(tariff, home.zone).prices(quarters.grid)
    np.savetxt(table := io.StringIO(), np.c_[quarters.net_w + solar_w, solar_w, *prices])
    script = Path(__file__).with_name("emhass_days.py")
    command = [sys.argv[1], script, str(1000 * battery.export_limit_kw)]
    output = subprocess.check_output(command, input=table.getvalue(), text=True)
    return float(output.split()[-1])


def compare_with_emhass(name, case):
    seconds = measure_best_seconds(partial(hide, *case))
    if len(sys.argv) < 2:
        return name, f"{seconds:.2f}", "", ""
    peer_seconds = measure_emhass_seconds(*case)
    return name, f"{seconds:.2f}", f"{peer_seconds:.1f}", f"{peer_seconds / seconds:.0f}"


home = select_complete_days("homes/refit_house20", 365)
solar = select_complete_days("solar/refit20_solar", 365)
cases = {
    "Fixed prices": (home, Battery(), "srp-2016"),
    "Solar and export": (solar, Battery(export_limit=5), "0.27,23:30-05:30=0.07,export=0.15"),
    "Agile's prices": (home, Battery(), shift_agile_prices(home)),
}
print_table(["Case", "Veil, s", "EMHASS, s", "Ratio"], starmap(compare_with_emhass, cases.items()))
work = {name: partial(hide, home, tariff="srp-2016", method=name) for name in CONTROLLERS}
work["foresight"] = partial(foresight, home, Battery(), "srp-2016")
rows = ((name, f"{measure_best_seconds(each):.2f}") for name, each in work.items())
print_table(["Controller", "Seconds"], rows)
