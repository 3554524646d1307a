"""Steps a second of the Gymnasium environment, on one core: python benchmarks/gym_speed.py

The homes are eight measured London years. Times are processor time, and leave out the policy.
"""

import time

import numpy as np
from harness import DATA, print_table

import loadveil
from loadveil.gym.environment import BatteryEnv, BatteryVectorEnv
from loadveil.gym.policy import PolicyController

STEP_COUNT = 5000


def measure_rate(environment, count):
    """Episodes last a week, so the time includes their resets."""
    actions = np.random.default_rng(0).uniform(-0.1, 0.3, (STEP_COUNT, count, 1))
    environment.reset(seed=0)
    environment.step(actions[0])  # compiles
    began = time.process_time()
    for action in actions:
        if environment.step(action)[3] is True:  # a vector environment resets itself
            environment.reset()
    return count * STEP_COUNT / (time.process_time() - began)


def measure_controller_rate(home):
    controller = PolicyController(lambda observation: 0.05)
    loadveil.hide(home[:96], tariff="srp-2016", method=controller)
    began = time.process_time()
    loadveil.hide(home, tariff="srp-2016", method=controller)
    return len(home) / (time.process_time() - began)


def main():
    homes = [loadveil.read(path) for path in sorted((DATA / "london").glob("*.parquet"))[:8]]
    rates = {"`BatteryEnv`": measure_rate(BatteryEnv(homes), 1)}
    for count in (8, 64, 1024):
        rates[f"`BatteryVectorEnv` of {count:,}"] = measure_rate(
            BatteryVectorEnv(count, homes), count
        )
    rates["`PolicyController`"] = measure_controller_rate(homes[0])
    print_table(["Class", "Steps a second"], ([name, f"{x:,.0f}"] for name, x in rates.items()))


if __name__ == "__main__":
    main()
