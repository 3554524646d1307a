"""The check mode: test a set-up, and say what to fix."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

from loadveil.errors import InputError
from loadveil.live.config import Config, load_config
from loadveil.live.control.sensor_validation import SensorValidator
from loadveil.live.drivers.connections import Broker
from loadveil.live.drivers.device import CheckResult, Clock, Device, Fault, Reading
from loadveil.live.drivers.mqtt import MqttClient
from loadveil.live.drivers.protocol import Site
from loadveil.live.persistence.state_file import CorruptStateError, lock_state, parse_state
from loadveil.live.preparation import prepare_service
from loadveil.live.probing import verify_signs
from loadveil.outputs import PathLike
from loadveil.tariff import PriceSeries, Tariff

CONNECT_TIMEOUT_S = 10.0
_MIN_CHANGES = 3


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """The results of a check. Each has the grade ok, note or fix."""

    results: tuple[CheckResult, ...]

    @property
    def passed(self) -> bool:
        return all(result.grade != "fix" for result in self.results)

    def summary(self) -> dict[str, Any]:
        return {"passed": self.passed, "verdicts": [result._asdict() for result in self.results]}

    def __repr__(self) -> str:
        return "\n".join(f"{grade:<4}  {text}" for grade, text in self.results)


def check_setup(
    config: Config | PathLike, *, probe: bool = False, clock: Clock | None = None
) -> Diagnostics:
    """Watch the device for some seconds. Only with ``probe`` is anything written to it."""
    config = config if isinstance(config, Config) else load_config(config)
    if probe and not config.control:
        raise InputError("a probe writes to the battery: set control = true, or only check")
    if probe and not config.device.follows_load:
        raise InputError("a probe needs a set-point, and this inverter has time slots: only check")
    config.check_outputs()
    tariff, _, home = prepare_service(config, config.create_controller(), True, 0, None)
    results = [*_check_files(config), *_check_prices(config, tariff)]
    with ExitStack() as stack:
        if probe:
            stack.enter_context(lock_state(config.state))
        site = Site(config.battery, config.timezone, config.state, clock or Clock(), probe, home)
        device = config.device.connect(replace(site, stored_kwh=config.battery.capacity_kwh / 2))
        stack.enter_context(closing(device))
        results += [*_check_sensors(config, device), *device.inspect()]
        if probe and Diagnostics(tuple(results)).passed:
            results += verify_signs(config.battery, device, config.device.feedback_s)
    if config.status:
        results.append(_check_status_broker(config.status))
    if not config.control:
        results.append(
            CheckResult("note", "control = false, so Loadveil will only watch and learn.")
        )
    return Diagnostics(tuple(dict.fromkeys(results)))


def _check_files(config: Config) -> Iterator[CheckResult]:
    for directory in (config.state.parent, config.history):
        existing = next(
            path for path in (directory, *directory.absolute().parents) if path.exists()
        )
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            yield CheckResult(
                "fix", f"Nothing can be saved in {directory}: check its owner and mode."
            )
    try:
        parse_state(config.state)
        yield CheckResult("ok", f"{config.state} holds a saved state.")
    except FileNotFoundError:
        pass
    except CorruptStateError:
        yield CheckResult("note", f"{config.state} is damaged. The next run will set it aside.")


def _check_prices(config: Config, tariff: Tariff | None) -> Iterator[CheckResult]:
    if not tariff and not config.device.has_prices:
        yield CheckResult(
            "note", "There is no tariff, so the battery will hide the load and save nothing."
        )
    if isinstance(tariff, PriceSeries) and tariff.edges_s[-1] < time.time():
        yield CheckResult("fix", f"The prices in {tariff.name} have run out: give newer ones.")


def _check_sensors(config: Config, device: Device) -> Iterator[CheckResult]:
    """Read until the grid power has changed a few times, or it is clear that it will not."""
    validator = SensorValidator(config.battery, device.stale_s, device.has_lag)
    readings = list[Reading]()
    clock = device.clock
    start_s, fault, change_count = clock.get_monotonic_s(), None, 0
    while change_count < _MIN_CHANGES and clock.wait():
        try:
            validator.validate_reading(reading := device.read(), clock.get_monotonic_s())
            change_count += bool(readings) and reading.grid_w != readings[-1].grid_w
            readings.append(reading)
            fault = None
        except Fault as error:
            fault = error
        timeout_s = CONNECT_TIMEOUT_S + (0 if fault else min(device.stale_s, 600))
        if clock.get_monotonic_s() - start_s > timeout_s:
            break
    if fault:
        yield CheckResult.from_fault(fault)
    if readings:
        yield from _check_reading(
            config, readings[-1], (clock.get_monotonic_s() - start_s) / max(change_count, 1)
        )


def _check_reading(config: Config, reading: Reading, period_s: float) -> Iterator[CheckResult]:
    grid_w, battery_w, charge, minimum, conflict = reading[:5]
    yield CheckResult(
        "ok",
        f"The home {'exports' if grid_w < 0 else 'imports'} {abs(grid_w):.0f} W, and the battery "
        f"{'charges' if battery_w < 0 else 'discharges'} at {abs(battery_w):.0f} W. It is at "
        f"{charge:g}%, and its minimum is {minimum:g}%. Compare these with its own display.",
    )
    if conflict:
        yield CheckResult.from_fault(conflict)
    if (net_w := grid_w + battery_w + (reading.solar_w or 0.0)) < -100:
        text = f"By these signs the home makes {-net_w:.0f} W. Unless that is solar, one is wrong."
        yield CheckResult("note", text)
    if 0 < charge < 1:
        yield CheckResult("note", "The charge is under 1%. It must be in per cent, not a fraction.")
    if abs(battery_w) > 1200 * config.battery.max_power_kw:
        yield CheckResult(
            "note", "The battery's power is above [battery] power: check both, and units."
        )
    if period_s > max(5, 1.5 * config.device.feedback_s) and not config.is_simulated:
        text = f"The grid power changes only every {period_s:.0f} s: poll faster, or set poll."
        yield CheckResult("note", text)


def _check_status_broker(broker: Broker) -> CheckResult:
    client = MqttClient(broker, "the status broker")
    connecting, deadline_s = client.connection_error, time.monotonic() + CONNECT_TIMEOUT_S
    client.start(lambda: None, lambda *_: None)
    while (error := client.connection_error) == connecting and time.monotonic() < deadline_s:
        time.sleep(0.02)
    client.close(None)
    if error:
        return CheckResult.from_fault(error)
    return CheckResult("ok", "The status broker answers.")
