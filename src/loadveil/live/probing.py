"""Step the set-point briefly, to verify the signs of the set-point and both sensors."""

from loadveil.battery.plant import Battery, compute_meter_range
from loadveil.live.control.planner import STEP_S
from loadveil.live.control.sensor_validation import SensorValidator
from loadveil.live.drivers.device import CheckResult, Device, Fault, Reading, SetpointCommand

MOVE_W = 500.0
SETTLE_S = 20.0


def verify_signs(battery: Battery, device: Device, feedback_s: float = 0.0) -> list[CheckResult]:
    """Charge at two levels ``MOVE_W`` apart, within every limit, and relinquish control."""
    try:
        return [_run_probe(battery, device, max(SETTLE_S, 10 + 2 * feedback_s))]
    except Fault as fault:
        return [CheckResult.from_fault(fault)]
    finally:
        device.relinquish_control()


def _run_probe(battery: Battery, device: Device, settle_s: float) -> CheckResult:
    sample = SensorValidator(battery, device.stale_s, device.has_lag).validate_reading(
        device.read(), device.clock.get_monotonic_s()
    )
    low_w = max(sample.grid_w, sample.net_w, 0.0) + MOVE_W / 2
    _, highest_w = compute_meter_range(battery.build_plant(STEP_S), sample.stored_kwh, sample.net_w)
    if low_w + MOVE_W > highest_w:
        return CheckResult(
            "note", "The battery has no room to charge, so it was not probed: try later."
        )
    # Each command leaves no choice of level: with a wrong sign, a correction would run away.
    before, after = (
        _read_after_settling(
            SetpointCommand(level_w, level_w, level_w, sample.net_w), device, settle_s
        )
        for level_w in (low_w, low_w + MOVE_W)
    )
    rise_w, charging_w = after.grid_w - before.grid_w, before.battery_w - after.battery_w
    if min(abs(rise_w), abs(charging_w)) < MOVE_W / 2:
        return CheckResult(
            "fix", "The battery did not follow the set-point: check its mode and limits."
        )
    return _diagnose_signs(rise_w > 0, charging_w > 0)


def _read_after_settling(command: SetpointCommand, device: Device, settle_s: float) -> Reading:
    start_s = device.clock.get_monotonic_s()
    while (waited_s := device.clock.get_monotonic_s() - start_s) < settle_s:
        try:
            device.apply_setpoint(command)
        except Fault as fault:
            if fault.wait_s or waited_s > settle_s / 2:  # one with no wait passes by itself
                raise
        device.clock.wait()
        reading = device.read()
    return reading


def _diagnose_signs(has_grid_risen: bool, has_battery_charged: bool) -> CheckResult:
    if has_grid_risen and has_battery_charged:
        return CheckResult(
            "ok", "Asked to charge, the battery did, and the import rose. It is released."
        )
    if has_grid_risen:
        inverted = "battery_power"
    else:
        inverted = "grid_power" if has_battery_charged else "the set-point, or for both sensors"
    return CheckResult(
        "fix", f"Asked to charge, a reading moved the wrong way: change invert for {inverted}."
    )
