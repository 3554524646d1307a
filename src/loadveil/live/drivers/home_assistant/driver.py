"""The battery behind Home Assistant, as the loop's device."""

import logging
import threading
import time
from contextlib import suppress

from loadveil.errors import InputError
from loadveil.live.drivers.device import CheckResult, Device, Fault, Reading, SetpointCommand
from loadveil.live.drivers.home_assistant.client import HomeAssistantClient
from loadveil.live.drivers.home_assistant.diagnostics import inspect_entities
from loadveil.live.drivers.home_assistant.dump_load import DumpLoadSwitch
from loadveil.live.drivers.home_assistant.energy.forecast import SolarForecast
from loadveil.live.drivers.home_assistant.entities import get_is_away, get_percent, get_watts
from loadveil.live.drivers.home_assistant.handover import Handover
from loadveil.live.drivers.home_assistant.inverters.writer import SetpointWriter
from loadveil.live.drivers.home_assistant.prices import PriceActions, PriceFeed
from loadveil.live.drivers.home_assistant.settings import WATCHDOG_AUTOMATION, HomeAssistantSettings
from loadveil.live.drivers.home_assistant.timer import WatchdogTimer
from loadveil.live.drivers.home_assistant.write_budget import WriteBudget
from loadveil.live.drivers.protocol import Site
from loadveil.tariff import Tariff
from loadveil.trace import Trace

log = logging.getLogger(__name__)
_CLOSING_S = 6.0
_STALE_S, _STALE_POLLS = 30.0, 4


def _open_budget(site: Site, suffix: str, per_day: int) -> WriteBudget:
    path = site.state_path.with_name(site.state_path.name + suffix)
    return WriteBudget(path, per_day, site.timezone, site.clock)


class HomeAssistant(Device):
    """With ``control`` false it calls no action that changes anything."""

    has_lag = allows_rewrites = True

    def __init__(self, settings: HomeAssistantSettings, site: Site) -> None:
        self._settings, self._battery, self.clock = settings, site.battery, site.clock
        profile, budget = settings.inverter, None
        poll_s = profile.poll_s if profile else settings.poll_s or 0.0
        self.stale_s = settings.stale_s or max(_STALE_S, _STALE_POLLS * poll_s)
        if profile:
            self.allows_rewrites = settings.follows_load and profile.memory != "flash"
            if site.control and profile.memory == "flash":
                budget = _open_budget(site, ".writes", profile.writes_per_day)
        dump = settings.dump_load if site.control else None
        dump_budget = dump and _open_budget(site, ".dump", int(1000 * dump.daily_limit_kwh))
        self._client = client = HomeAssistantClient(settings, settings.list_entity_ids())
        self._handover: Handover | None = None
        if site.control and profile:
            timer = WatchdogTimer(
                settings.watchdog,
                WATCHDOG_AUTOMATION,
                client,
                site.clock,
                is_optional=settings.allow_no_watchdog,
            )
            self._handover = Handover(profile, client, timer, site.clock, budget)
            self._writer = SetpointWriter(profile, site.battery, client, self._handover, site.clock)
        self._forecast = SolarForecast(client, site.clock, site.timezone)
        self._dump_load = (
            dump and dump_budget and DumpLoadSwitch(dump, client, dump_budget, site.clock)
        )
        prices = settings.prices
        self._price_actions = (
            PriceActions(prices, client, site.clock) if prices and prices.integration else None
        )
        self._feed = PriceFeed(prices, self._price_actions) if prices else None
        self._grid_w, self._lock = 0.0, threading.RLock()

    def read(self) -> Reading:
        if self._client.connection_error:
            raise Fault(self._client.connection_error)
        with self._lock:
            if self._handover:
                self._handover.advance_release()
            if self._dump_load:
                self._dump_load.advance()
        if self._price_actions:
            self._price_actions.poll()  # so that a first reply need not wait for the next step
        settings, entities = self._settings, self._client.entities
        self._grid_w, minimum = get_watts(entities, settings.grid_power), settings.minimum_charge
        solar, pass_through = settings.solar_power, settings.pass_through_power
        solar_w = get_watts(entities, solar) if solar else None
        pass_through_w = get_watts(entities, pass_through) if pass_through else None
        dc_solar_w = solar_w if solar_w and settings.dc_solar else 0.0
        return Reading(
            self._grid_w,
            get_watts(entities, settings.battery_power) + dc_solar_w,
            get_percent(entities, settings.charge),
            get_percent(entities, minimum) if isinstance(minimum, str) else minimum,
            solar_w=None if settings.dc_solar else solar_w,
            pass_through_w=pass_through_w,
            dc_solar_w=dc_solar_w,
            is_away=get_is_away(entities, settings.presence) if settings.presence else None,
        )

    def apply_setpoint(self, command: SetpointCommand) -> float:
        with self._lock:
            return self._writer.apply_setpoint(command, self._grid_w)

    def apply_dump_load(self, watts: float) -> float:
        with self._lock:
            return self._dump_load.apply_power(watts) if self._dump_load else 0.0

    def relinquish_control(self) -> None:
        with self._lock:
            if self._dump_load:
                self._dump_load.turn_off()
            if self._handover:
                self._handover.relinquish_control()

    def get_prices(self) -> Tariff | None:
        return self._feed.get_series(dict(self._client.entities)) if self._feed else None

    def get_solar_forecast(self) -> Trace | None:
        return None if self._settings.dc_solar else self._forecast.get_trace()

    def inspect(self) -> list[CheckResult]:
        if self._client.connection_error:
            return []
        entities = dict(self._client.entities)
        try:
            return inspect_entities(self._settings, self._battery, entities, self.get_prices())
        except Fault as fault:
            return [CheckResult.from_fault(fault)]

    def close(self) -> None:
        deadline_s = time.monotonic() + _CLOSING_S
        with suppress(InputError):  # another service is in control, and must be left so
            self.relinquish_control()
        while (self._handover and self._handover.is_release_pending) or (
            self._dump_load and self._dump_load.is_off_pending
        ):
            if time.monotonic() > deadline_s:
                log.warning("the battery could not be released: that is left to the watchdog")
                break
            time.sleep(0.02)
            self.relinquish_control()
        self._client.close()
