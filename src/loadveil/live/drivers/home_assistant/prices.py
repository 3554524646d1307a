"""Prices from Home Assistant: from entities' attributes, or from an integration's action."""

import math
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from loadveil.errors import InputError
from loadveil.formats.tariffs.price_units import parse_heading_unit
from loadveil.grid import DAY_S, HOUR_S, Floats, Ints, to_local_datetime
from loadveil.live.drivers.device import Clock, Fault
from loadveil.live.drivers.home_assistant.actions import Action
from loadveil.live.drivers.home_assistant.client import HomeAssistantClient, PolledRequest
from loadveil.live.drivers.home_assistant.entities import Entities
from loadveil.live.drivers.home_assistant.settings import PriceSensor
from loadveil.tariff import PriceSeries

_LISTS = (
    "raw_today",
    "raw_tomorrow",
    "rates",
    "prices",
    "prices_today",
    "prices_tomorrow",
    "forecasts",
)
_START_KEYS, _END_KEYS = ("start", "start_time", "time"), ("end", "end_time")
_VALUE_KEYS = "value", "value_inc_vat", "price", "per_kwh"
_RETENTION_S = 10 * DAY_S  # prices that are not out yet are guessed from the past week's


class ListedRate(NamedTuple):
    start_s: int
    end_s: int
    value: float


def list_rates(attributes: dict[str, Any]) -> list[ListedRate]:
    """Return the usable rates in an entity's attributes. Amber's present price is a single one."""
    lists = [attributes.get(key) for key in _LISTS] + [[attributes]] * ("per_kwh" in attributes)
    return [rate for rows in lists if isinstance(rows, list) for rate in _parse_rates(rows)]


def is_feed_in(attributes: dict[str, Any]) -> bool:
    """Whether these are Amber's export prices, which Home Assistant signs as earnings."""
    return attributes.get("channel_type") == "feedIn"


def _parse_rates(rows: list[Any]) -> list[ListedRate]:
    """A rate with no end lasts as long as the closest two are apart, and at most an hour."""
    parsed = []
    for row in rows:
        with suppress(AttributeError, StopIteration, TypeError, ValueError):
            value = next(row[key] for key in _VALUE_KEYS if key in row)
            start_s, end_s = _parse_time(row, _START_KEYS), _parse_time(row, _END_KEYS)
            # A price that is not out yet is null.
            parsed.append((start_s, end_s, math.nan if value is None else float(value)))
    step_s = int(np.diff(np.unique([start_s for start_s, *_ in parsed])).min(initial=HOUR_S))
    rates = (
        ListedRate(start_s, end_s or start_s + step_s, value) for start_s, end_s, value in parsed
    )
    return [rate for rate in rates if 0 < rate.start_s < rate.end_s and math.isfinite(rate.value)]


def _parse_time(row: dict[str, Any], keys: tuple[str, ...]) -> int:
    """Return 0 if there is no zoned time. Seconds are dropped: Amber's intervals start at :01."""
    text = next(filter(None, map(row.get, keys)), None)
    time = datetime.fromisoformat(text) if text else None
    return int(time.timestamp()) // 60 * 60 if time and time.tzinfo else 0


class PriceActions:
    """Polls the core Nord Pool or Tibber integration, which list prices only through an action."""

    def __init__(self, sensor: PriceSensor, client: HomeAssistantClient, clock: Clock) -> None:
        self._sensor, self._clock, self._config_entry = sensor, clock, None
        self._entries, *self._days = (PolledRequest(client, clock) for _ in range(3))
        self._attributes: list[dict[str, Any]] = [{}, {}]

    def poll(self) -> list[dict[str, Any]]:
        """Return today's and tomorrow's prices, each in the form of an entity's attributes."""
        for day, request in enumerate(self._days):
            with suppress(AttributeError, KeyError, TypeError):
                if action := self._build_action(day):
                    result = request.poll(action.build_message() | {"return_response": True})
                    if result:
                        self._attributes[day] = self._parse_response(result["response"])
        return self._attributes

    def _build_action(self, day: int) -> Action | None:
        # Nord Pool's delivery days are those of Central Europe.
        now = to_local_datetime(self._clock.get_time_s(), "Europe/Oslo")
        start = now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=day)
        if self._sensor.integration == "tibber":
            end = start + timedelta(days=1)
            return Action(
                action="tibber.get_prices",
                data={"start": start.isoformat(), "end": end.isoformat()},
            )
        if entries := self._entries.poll({"type": "config_entries/get", "domain": "nordpool"}):
            self._config_entry = entries[0]["entry_id"]
        data = {"config_entry": self._config_entry, "date": start.date().isoformat()}
        return self._config_entry and Action(action="nordpool.get_prices_for_date", data=data)

    def _parse_response(self, response: dict[str, Any]) -> dict[str, Any]:
        is_tibber = self._sensor.integration == "tibber"
        by_area = response["prices"] if is_tibber else response
        area = self._sensor.area or (next(iter(by_area)) if len(by_area) == 1 else "")
        unit = "" if is_tibber else "/MWh"
        return {"rates": by_area.get(area), "unit_of_measurement": unit}


class RateHistory:
    """One direction's listed rates. A source that fails loses none of the earlier ones."""

    def __init__(self, factor_key: str, factor: float | None, surcharge: float = 0.0) -> None:
        self._factor_key, self._factor, self._surcharge = factor_key, factor, surcharge
        self._spans: dict[int, tuple[int, float]] = {}  # by start: the end, and the price
        self._seen: list[dict[str, Any]] = []

    def update_rates(self, listed: list[dict[str, Any]]) -> bool:
        """Add the rates in each entity's attributes, and return whether any changed."""
        if listed == self._seen:
            return False
        spans = self._spans | {
            start_s: (end_s, value * self._find_factor(attributes) + self._surcharge)
            for attributes in listed
            for start_s, end_s, value in list_rates(attributes)
        }
        self._seen = listed
        if spans == self._spans:
            return False
        since_s = max(spans) - _RETENTION_S
        self._spans = {start_s: spans[start_s] for start_s in sorted(spans) if start_s > since_s}
        return True

    def list_edges_s(self) -> list[int]:
        return [
            edge_s for start_s, (end_s, _) in self._spans.items() for edge_s in (start_s, end_s)
        ]

    def tabulate_prices(self, edges_s: Ints, default: float) -> Floats:
        """Return the price between each two ``edges_s``, or ``default`` where none is listed."""
        prices = np.full(len(edges_s) - 1, default)
        for start_s, (end_s, price) in self._spans.items():
            prices[slice(*np.searchsorted(edges_s, [start_s, end_s]))] = price
        return prices

    def _find_factor(self, attributes: dict[str, Any]) -> float:
        """Return the config's factor or, without one, the scale of the entity's own unit."""
        if self._factor is not None:
            return self._factor
        try:
            return parse_heading_unit(str(attributes.get("unit_of_measurement") or "")).scale
        except InputError:
            raise Fault(
                f"the price entity has an unknown unit: set {self._factor_key} under prices"
            ) from None


class PriceFeed:
    """Joins the import and export rates into a series, which spans the import rates."""

    def __init__(self, sensor: PriceSensor, actions: PriceActions | None = None) -> None:
        self._sensor, self._actions = sensor, actions
        self._buy = RateHistory("factor", sensor.factor, sensor.surcharge)
        self._sell = RateHistory("export_factor", sensor.export_factor)
        self._series: PriceSeries | None = None

    def get_series(self, entities: Entities) -> PriceSeries | None:
        imports, exports = (
            [entities[name].attributes for name in names if name in entities]
            for names in (self._sensor.entities, self._sensor.export_entities)
        )
        exports += filter(is_feed_in, imports)
        imports = [attributes for attributes in imports if not is_feed_in(attributes)]
        imports += self._actions.poll() if self._actions else []
        for history, listed in (self._buy, imports), (self._sell, exports):
            if history.update_rates(listed):
                self._series = None
        self._series = self._series or self._build_series()
        return self._series

    def _build_series(self) -> PriceSeries | None:
        if not (buy_edges_s := self._buy.list_edges_s()):
            return None
        all_edges_s = buy_edges_s + self._sell.list_edges_s()
        edges_s = np.unique(np.clip(all_edges_s, min(buy_edges_s), max(buy_edges_s)))
        buy = self._buy.tabulate_prices(edges_s, math.nan)
        sell = self._sell.tabulate_prices(edges_s, self._sensor.export_price)
        name = self._sensor.integration or self._sensor.entities[0]
        return PriceSeries(edges_s, buy, sell, published_hour=None, name=name)
