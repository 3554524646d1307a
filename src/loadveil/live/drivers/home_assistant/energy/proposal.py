"""Propose a config from the Energy dashboard's preferences and the entities present."""

import json
import re
from collections.abc import Iterator
from fnmatch import filter as match_pattern
from pathlib import Path
from typing import Any

from loadveil.live.drivers.home_assistant.connector import Requester, open_session
from loadveil.live.drivers.home_assistant.energy.preferences import EnergyPreferences
from loadveil.live.drivers.home_assistant.inverters.profile import (
    PROFILE_FILES,
    InverterProfile,
    load_profile,
)
from loadveil.live.drivers.home_assistant.prices import is_feed_in, list_rates
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer

# Each sensor's source type and key in the dashboard; else its device class and an ID pattern.
_SENSORS = frozendict(
    grid_power=("grid", "stat_rate", "power", r"grid|meter_active|p1"),
    battery_power=("battery", "stat_rate", "power", r"batter"),
    charge=("battery", "stat_soc", "battery", r"soc|state_of_c|^sensor.battery_level"),
)


def propose_config(server: HomeAssistantServer) -> str:
    """Return a config as TOML, with ``control = false``. What is unknown is left as a comment."""
    with open_session(server) as request:
        return "\n".join(_ConfigProposal(request).generate_lines(server))


def _format_setting(key: str, value: object, note: str = "") -> str:
    line = f"# {key} =" if value is None else f"{key} = {json.dumps(value, ensure_ascii=False)}"
    return f"{line}  # {note}" if note else line


class _ConfigProposal:
    def __init__(self, request: Requester) -> None:
        self._core, self._preferences = request("get_config"), EnergyPreferences(request)
        self._attributes = {row["entity_id"]: row["attributes"] for row in request("get_states")}
        self._registry = {
            row["entity_id"]: row for row in request("config/entity_registry/list") or ()
        }

    def generate_lines(self, server: HomeAssistantServer) -> Iterator[str]:
        yield "# A proposal: confirm each line, and complete those that start with #."
        yield _format_setting("timezone", self._core["time_zone"])
        if price := self._get_preference("grid", "number_energy_price"):
            yield _format_setting("tariff", str(price))
        yield _format_setting("control", False, "set it to true once the check passes")
        yield _format_setting("export_mask", None, "true, or false if the site may not export")
        yield "\n[battery]"
        capacity = self._get_preference("battery", "capacity")
        yield _format_setting("capacity", capacity, "kWh between the minimum charge and full")
        yield _format_setting("power", None, "kW")
        yield _format_setting("grid_limit", None, "kW")
        yield '\n[device]\nkind = "home-assistant"'
        for key, value in server.model_dump(exclude_defaults=True).items():
            yield _format_setting(key, str(value.absolute()) if isinstance(value, Path) else value)
        for key, (source_type, field, device_class, pattern) in _SENSORS.items():
            if entity := self._get_preference(source_type, field):
                yield _format_setting(key, entity)
            else:
                guess = self._find_sensor(device_class, pattern)
                yield _format_setting(key, guess, "guessed from its name" if guess else "required")
        if solar := self._get_preference("solar", "stat_rate"):
            yield _format_setting("solar_power", solar)
        yield _format_setting("minimum_charge", None, "the battery's own, in per cent")
        yield from self._generate_prices()
        yield from self._generate_profile()

    def _get_preference(self, source_type: str, key: str) -> Any:
        """Return the value if there is exactly one: a part of the total would mislead."""
        values = self._preferences.list_values(source_type, key)
        return values[0] if len(values) == 1 else None

    def _find_sensor(self, device_class: str, pattern: str) -> str | None:
        names: list[str] = [
            name
            for name, attributes in self._attributes.items()
            if name.startswith("sensor.")
            and attributes.get("device_class") == device_class
            and re.search(pattern, name)
        ]
        return min(names, key=len, default=None)

    def _generate_prices(self) -> Iterator[str]:
        imports, exports = list[str](), list[str]()
        for name, attributes in self._attributes.items():
            if list_rates(attributes) and not re.search(r"controlled_load|_gas", name):
                is_export = is_feed_in(attributes) or re.search(r"export|feed_in", name)
                (exports if is_export else imports).append(name)
        export_key = f", export_entities = {json.dumps(exports)}" if exports else ""
        if imports:
            yield f"prices = {{ entities = {json.dumps(imports)}{export_key} }}"
        elif found := [name for name in ("tibber", "nordpool") if name in self._core["components"]]:
            keys = f'integration = "{found[0]}"{export_key}'
            yield f"prices = {{ {keys} }}  # add any factor and surcharge"

    def _match_entities(self, profile: InverterProfile) -> dict[str, str | None]:
        """Return the shortest ID that matches each of the profile's entity parameters."""
        return {
            key: min(match_pattern(self._attributes, pattern), key=len, default=None)
            for key, pattern in profile.parameters.items()
            if isinstance(pattern, str) and "." in pattern
        }

    def _rank_profile(self, profile: InverterProfile) -> tuple[bool, bool]:
        """Control entities count for more than an integration, which may serve only solar."""
        entities = self._match_entities(profile).values()
        return any(entities) and all(entities), profile.integration in self._core["components"]

    def _generate_profile(self) -> Iterator[str]:
        profiles = {name: load_profile(name) for name in PROFILE_FILES}
        name = max(profiles, key=lambda name: self._rank_profile(profiles[name]))
        if not any(self._rank_profile(profile := profiles[name])):
            yield _format_setting("profile", None, "no built-in one matches the entities")
            return
        yield _format_setting("profile", name)
        if not profile.memory:
            yield _format_setting("memory", None, '"ram" or "flash": ask the maker')
        yield "\n[device.parameters]"
        found = self._match_entities(profile)
        found["device_id"] = self._find_battery_device(profile.integration)
        for key, default in profile.parameters.items():
            yield _format_setting(key, found.get(key, default) or None)

    def _find_battery_device(self, integration: str) -> str | None:
        """Return the device of the integration's state-of-charge sensor."""
        names = [
            name
            for name, row in self._registry.items()
            if row["platform"] == integration
            and self._attributes.get(name, {}).get("device_class") == "battery"
        ]
        return self._registry[min(names, key=len)]["device_id"] if names else None
