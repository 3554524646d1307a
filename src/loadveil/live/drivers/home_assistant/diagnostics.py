"""The check mode's tests of the entities that the config names."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from loadveil.battery.plant import Battery
from loadveil.live.drivers.device import CheckResult, Fault
from loadveil.live.drivers.home_assistant.entities import (
    Entities,
    get_entity,
    get_percent,
    get_watts,
)
from loadveil.live.drivers.home_assistant.inverters.profile import InverterProfile
from loadveil.live.drivers.home_assistant.inverters.writer import get_power_step, get_step_range
from loadveil.live.drivers.home_assistant.prices import list_rates
from loadveil.live.drivers.home_assistant.settings import HomeAssistantSettings
from loadveil.live.drivers.home_assistant.timer import INSTALL_STEPS, OPT_OUT_STEPS
from loadveil.tariff import PriceSeries, Tariff

_TOLERANCE_W = 200.0


def inspect_entities(
    settings: HomeAssistantSettings, battery: Battery, entities: Entities, prices: Tariff | None
) -> list[CheckResult]:
    """Every entity's fault at once, and if there is none, how they fit together."""
    if faults := list(_check_availability(settings, entities)):
        return faults
    results = [*_check_signs(settings, entities), *_check_control(settings, battery, entities)]
    if isinstance(prices, PriceSeries):
        hours = (prices.edges_s[-1] - time.time()) / 3600
        text = f"Prices average {prices.mean_price:.4g} per kWh, and end in {hours:.0f} hours."
        results.append(CheckResult("ok" if hours > 0 else "fix", text))
        if settings.prices and (names := settings.prices.export_entities):
            results.append(_check_export_prices(names, entities, prices))
    elif settings.prices:
        text = "No price entity lists prices in its attributes."
        if integration := settings.prices.integration:
            text = f"The {integration} integration gave no prices: check it, and area under prices."
        results.append(CheckResult("fix", text))
    return results


def _check_export_prices(
    names: tuple[str, ...], entities: Entities, prices: PriceSeries
) -> CheckResult:
    if not any(list_rates(entities[name].attributes) for name in names if name in entities):
        return CheckResult("fix", "None of export_entities lists prices in its attributes.")
    mean_price = np.average(prices.sell, weights=np.diff(prices.edges_s))
    return CheckResult("ok", f"Export earns {mean_price:.4g} per kWh on average.")


def _check_availability(
    settings: HomeAssistantSettings, entities: Entities
) -> Iterator[CheckResult]:
    percentages = settings.charge, settings.minimum_charge
    targets = settings.inverter.list_entity_ids() if settings.inverter else []
    targets += [settings.presence] if settings.presence else []
    targets += [dump.entity, dump.watchdog] if (dump := settings.dump_load) else []
    tests: list[Callable[[], object]] = [
        *(partial(get_watts, entities, power) for power in settings.power_sensors),
        *(partial(get_percent, entities, name) for name in percentages if isinstance(name, str)),
        *(partial(get_entity, entities, name) for name in targets),
    ]
    for test in tests:
        try:
            test()
        except Fault as fault:
            yield CheckResult.from_fault(fault)


def _check_signs(settings: HomeAssistantSettings, entities: Entities) -> Iterator[CheckResult]:
    if not settings.load_power:
        return
    powers = settings.grid_power, settings.battery_power, settings.load_power
    grid_w, battery_w, load_w = (get_watts(entities, power) for power in powers)
    load_w -= get_watts(entities, settings.solar_power) if settings.solar_power else 0.0
    residuals_w = {
        "": abs(grid_w + battery_w - load_w),
        "grid_power": abs(battery_w - grid_w - load_w),
        "battery_power": abs(grid_w - battery_w - load_w),
        "grid_power and battery_power": abs(grid_w + battery_w + load_w),
    }
    inverted = min(residuals_w, key=residuals_w.__getitem__)
    tolerance_w = _TOLERANCE_W + 0.1 * abs(battery_w)
    if residuals_w[""] <= tolerance_w:
        yield CheckResult("ok", "Grid and battery power add up to the load.")
    elif residuals_w[inverted] <= tolerance_w:
        yield CheckResult(
            "fix", f"The powers add up only with another sign: change invert for {inverted}."
        )
    else:
        yield CheckResult(
            "note", "Grid and battery power do not add up to the load: is that solar?"
        )


def _check_profile(profile: InverterProfile, entities: Entities) -> Iterator[CheckResult]:
    if not profile.tried_on_hardware:
        yield CheckResult("note", f"The {profile.name} profile is not tried on hardware.")
    if profile.setup:
        yield CheckResult("note", " ".join(profile.setup.split()))
    if profile.control == "slots":
        yield CheckResult("note", "The battery is charged in time slots, which show the load.")
    for step in profile.write + profile.release:
        if step.entity and isinstance(step.value, str) and not step.is_power_number:
            options = entities[step.entity].attributes.get("options", [step.value])
            if step.value not in options:
                yield CheckResult("fix", f'{step.entity} has no option "{step.value}".')


def _check_range(
    profile: InverterProfile, battery: Battery, entities: Entities
) -> Iterator[CheckResult]:
    """The range must cover the battery's power in each direction that is written."""
    power_w = 1000 * battery.max_power_kw
    grid_w = min(power_w, 1000 * battery.grid_limit_kw)
    needed_w = {"grid": (0, grid_w), "battery": (-power_w, power_w), "slots": (-power_w,)}
    for watts in needed_w[profile.control]:
        step = get_power_step(profile, watts < 0)
        number = get_step_range(entities, profile, step, watts < 0)
        if not number.min_w <= watts <= number.max_w:
            yield CheckResult(
                "fix",
                f"{step.entity} takes {number.min_w:.0f} to {number.max_w + 0:.0f} W, and "
                f"{watts:.0f} W is needed: widen it, check invert, or lower power.",
            )


def _check_control(
    settings: HomeAssistantSettings, battery: Battery, entities: Entities
) -> Iterator[CheckResult]:
    if not (profile := settings.inverter):
        return
    if settings.profile:
        yield from _check_profile(profile, entities)
    yield from _check_range(profile, battery, entities)
    if settings.watchdog in entities:
        yield CheckResult("ok", f"The watchdog's timer, {settings.watchdog}, is there.")
    else:
        text = f"There is no {settings.watchdog}, so a crash would leave the battery forced"
        if settings.allow_no_watchdog:
            yield CheckResult("note", f"{text}, unless the inverter has a timeout of its own.")
        else:
            yield CheckResult("fix", f"{text}: {INSTALL_STEPS}; or {OPT_OUT_STEPS}.")
    if "minimum_charge" not in settings.model_fields_set:
        yield CheckResult(
            "note", "minimum_charge is not set, so 20% is assumed: give the battery's own."
        )
