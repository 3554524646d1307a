"""RL-BLH's outer loop (Algorithm 1): choose each pulse, and learn from the last one."""

import math

import numpy as np
from numpy.typing import NDArray

from loadveil.battery.controller import make_record_dtype
from loadveil.battery.plant import Plant, grant
from loadveil.battery.rl_blh.learner import (
    KernelSettings,
    LearnerArrays,
    choose_action,
    compute_saving,
    train_offline,
    update_weights,
)
from loadveil.battery.rl_blh.validation import VALIDATION_DAYS, validate_policy
from loadveil.compiling import kernel, subroutine
from loadveil.grid import DAY_S, Floats, Ints
from loadveil.trace import Watts

MEMORY = make_record_dtype(
    *("days", "date", "pulse_start_s", "index", "level_kwh", "action", "saving"),
    *("error", "absolute_error", "last_error", "last_absolute_error"),
)
VALIDATION_MEMORY = make_record_dtype("policy_action", "learner_kwh")


@subroutine
def _learn_from_pulse(
    record: np.void, weights: Floats, settings: KernelSettings, level_kwh: float
) -> None:
    pulse = int(record["index"]), record["level_kwh"], int(record["action"]), record["saving"]
    error = update_weights(weights, settings, int(record["days"]), pulse, level_kwh)
    record["error"] += error
    record["absolute_error"] += abs(error)


@kernel
def run_pulses(
    memories: tuple[NDArray[np.void], NDArray[np.void]],
    arrays: LearnerArrays,
    settings: KernelSettings,
    plants: tuple[Plant, Plant],
    stored_kwh: float,
    readings: tuple[Watts, Floats, Floats, Ints, int],
    rng: np.random.Generator,
) -> Watts:
    record, validation = memories[0][0], memories[1][0]
    learner_kwh = validation["learner_kwh"]
    weights, policy, loads, prices, recent = arrays
    plant, pulse_plant = plants
    net_w, buy, sell, local_s, start_s = readings
    target_w, day_w = np.zeros(len(net_w)), np.zeros(settings.pulses)
    for i in range(len(net_w)):
        if math.isnan(net_w[i]):
            continue
        date, days = local_s[i] // DAY_S, int(record["days"])
        index, offset_s = divmod(local_s[i] % DAY_S, settings.pulse_s)
        pulse_start_s = start_s + i * settings.step_s - offset_s
        if pulse_start_s != record["pulse_start_s"] or not days:
            is_new_day = date != record["date"] or not days
            if days:
                _learn_from_pulse(record, weights, settings, learner_kwh)
            if is_new_day:
                if days:
                    train_offline(arrays, settings, pulse_plant, days, day_w, rng)
                    validate_policy(arrays, settings, pulse_plant, days, stored_kwh)
                record["last_error"] = record["error"]
                record["last_absolute_error"] = record["absolute_error"]
                record["error"] = record["absolute_error"] = 0.0
                days += 1
                recent[days % VALIDATION_DAYS] = 0.0
                record["days"], record["date"] = days, date
            draw = rng.random()
            record["action"] = choose_action(weights, settings, days, index, learner_kwh, draw)
            validation["policy_action"] = choose_action(
                policy, settings, days, index, stored_kwh, draw
            )
            record["pulse_start_s"], record["index"] = pulse_start_s, index
            record["level_kwh"], record["saving"] = learner_kwh, 0.0
        target_w[i] = validation["policy_action"] * settings.level_step_w
        stored_kwh = grant(plant, stored_kwh, net_w[i], target_w[i])[1]
        meter_w, learner_kwh = grant(
            plant, learner_kwh, net_w[i], record["action"] * settings.level_step_w
        )
        record["saving"] += compute_saving(plant, net_w[i], meter_w, buy[i], sell[i])
        for column, value in enumerate((buy[i], sell[i], 1.0, net_w[i])):
            recent[days % VALIDATION_DAYS, index, column] += value
        if days <= len(loads):
            minute = loads[days - 1, index, offset_s * loads.shape[2] // settings.pulse_s]
            minute[0] += net_w[i]
            minute[1] += 1
            for column, value in enumerate((buy[i], sell[i], 1.0)):
                prices[days - 1, index, column] += value
    validation["learner_kwh"] = learner_kwh
    return target_w
