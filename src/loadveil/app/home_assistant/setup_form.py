"""The live controller's settings as a form, with suggestions from Home Assistant."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from typing import Any, Self

from loadveil.app.forms import FieldGroup, Form, FormField
from loadveil.app.steps.tariff_form import build_tariff_group
from loadveil.live.drivers.home_assistant.connector import open_session
from loadveil.live.drivers.home_assistant.energy.proposal import propose_config
from loadveil.live.drivers.home_assistant.inverters.profile import PROFILE_FILES, load_profile
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer

PROFILES = frozendict({name: load_profile(name) for name in PROFILE_FILES})
SETPOINTS = frozendict(
    grid_setpoint="Other: grid set-point", battery_setpoint="Other: battery power"
)
PRICE_INTEGRATIONS = frozendict(nordpool="Nord Pool", tibber="Tibber")
_NUMBERS = r"(input_)?number\."


@dataclass(frozen=True)
class Suggestions:
    """``values`` are proposed answers by field, and ``entities`` are attributes by entity ID."""

    values: Mapping[str, str] = field(default_factory=dict)
    entities: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def fetch(cls, core: HomeAssistantServer) -> Self:
        proposal = tomllib.loads(propose_config(core))
        with open_session(core) as request:
            entities = {row["entity_id"]: row["attributes"] for row in request("get_states")}
        device = proposal["device"]
        prices = device.get("prices", {})
        values = {
            **{key: value for key, value in device.items() if isinstance(value, str)},
            **{f"{device['profile']}.{k}": v for k, v in device.get("parameters", {}).items()},
            "tz": proposal["timezone"],
            "price": proposal.get("tariff", ""),
            "capacity_kwh": proposal["battery"].get("capacity", ""),
            "price_source": prices.get("integration", "entities" if prices else "typed"),
            "entities": ", ".join(prices.get("entities", ())),
            "export_entities": ", ".join(prices.get("export_entities", ())),
        }
        return cls({key: str(value) for key, value in values.items()}, entities)

    def build_field(
        self, name: str, label: str, hint: str, pattern: str, units: tuple[str, ...] = ()
    ) -> FormField:
        """Return a text field that suggests the entities which match ``pattern`` and ``units``."""
        choices = {
            entity: str(attributes.get("friendly_name", ""))
            for entity, attributes in sorted(self.entities.items())
            if re.match(pattern, entity)
            and (not units or attributes.get("unit_of_measurement") in units)
        }
        return FormField(name, label, "entity", hint, choices)


def _build_sign_field(name: str, normal: str, inverted: str) -> FormField:
    choices = {"": normal, "invert": inverted}
    return FormField(f"{name}_sign", "A positive value means", "select", choices=choices)


def _build_sensor_group(found: Suggestions) -> FieldGroup:
    def build_power_field(name: str, label: str, hint: str = "In W or kW.") -> FormField:
        return found.build_field(name, label, hint, r"sensor\.", ("W", "kW"))

    fields = [
        build_power_field("grid_power", "Grid power"),
        _build_sign_field("grid_power", "Import", "Export"),
        build_power_field("battery_power", "Battery power"),
        _build_sign_field("battery_power", "Discharging", "Charging"),
        found.build_field("charge", "State of charge", "In per cent.", r"sensor\.", ("%",)),
        build_power_field("solar_power", "Solar power", "If the home has solar."),
        build_power_field("pass_through_power", "Car charger", "A load that is not to be served."),
    ]
    return FieldGroup("Sensors", fields, "Confirm each entity: some are guessed from their names.")


def _build_inverter_groups(found: Suggestions) -> list[FieldGroup]:
    makes = {"": "Choose…"} | {name: item.name for name, item in PROFILES.items()} | dict(SETPOINTS)
    memories = {"": "As the profile says", "ram": "RAM", "flash": "Flash, or not known"}
    fields = [
        FormField("profile", "Make", "select", choices=makes),
        FormField(
            "memory",
            "Set-point memory",
            "select",
            "Flash wears out, so it is written rarely.",
            memories,
        ),
    ]
    groups = [FieldGroup("Inverter", fields)]
    for name, profile in PROFILES.items():
        parameters = [
            FormField(
                f"{name}.{key}",
                key.replace("_", " ").capitalize(),
                "entity" if isinstance(default, str) else "number",
                choices={entity: "" for entity in found.entities if fnmatch(entity, str(default))},
                default="" if "*" in str(default) else str(default),
                placeholder=str(default),
            )
            for key, default in profile.parameters.items()
        ]
        untried = "This profile has not been tried on hardware. " * (not profile.tried_on_hardware)
        groups.append(
            FieldGroup(
                profile.name, parameters, untried + profile.setup, shown_if=("profile", [name])
            )
        )
    fields = [
        found.build_field("setpoint", "Set-point", "A number in W or kW.", _NUMBERS),
        _build_sign_field("setpoint", "Import, or discharging", "Export, or charging"),
        found.build_field("engage", "Script to engage", "If one is needed.", r"script\."),
        found.build_field("release", "Script to release", "For normal operation.", r"script\."),
    ]
    return [*groups, FieldGroup("Set-point", fields, shown_if=("profile", list(SETPOINTS)))]


_BATTERY = FieldGroup(
    "Battery",
    [
        FormField("capacity_kwh", "Usable capacity, in kWh", "number", "From minimum to full."),
        FormField("power_kw", "Inverter power, in kW", "number"),
        FormField("minimum_charge", "Minimum charge, in %", "number", "The battery's own."),
        FormField("grid_limit_kw", "Import limit, in kW", "number", "Within your main fuse."),
        FormField(
            "export_limit_kw", "Export limit, in kW", "number", "To sell energy.", default="0"
        ),
        FormField(
            "meter_minutes",
            "The meter records every",
            "select",
            choices={str(minutes): f"{minutes} min" for minutes in (1, 5, 10, 15, 30, 60)},
            default="15",
        ),
        FormField("tz", "Time zone", "zone"),
        FormField(
            "export_mask",
            "May the battery export a little?",
            "radio",
            "An inverter lags, and so exports briefly whenever a load stops. That shows the load.",
            {
                "yes": "Yes\nHide it with a random export of 0.2 to 1 kWh a day.",
                "no": "No\nThis site may not export at all.",
            },
        ),
    ],
)


def _build_price_groups(zone: str | None) -> list[FieldGroup]:
    sources = {"typed": "A tariff typed in here", "entities": "Entities that list prices"}
    sources |= PRICE_INTEGRATIONS | {"none": "None: only hide the load"}
    source = FormField("price_source", "Source", "select", choices=sources, default="typed")
    entities = FormField("entities", "Price entities", hint="Separate several with commas.")
    adjustments = [
        FormField("factor", "Multiply by", "number", "For tax. By default, units are converted."),
        FormField("surcharge", "Then add, per kWh", "number", "For network fees."),
        FormField("export_entities", "Export price entities", hint="Such as Amber's feed-in."),
        FormField("dynamic_export_price", "Export price per kWh", "number", "If none is listed."),
        FormField("area", "Area or home", hint="If the integration has several."),
    ]
    return [
        FieldGroup("Prices", [source]),
        replace(build_tariff_group(zone), shown_if=("price_source", ["typed"])),
        FieldGroup("", [entities], shown_if=("price_source", ["entities"])),
        FieldGroup("", adjustments, shown_if=("price_source", ["entities", *PRICE_INTEGRATIONS])),
    ]


def _build_away_group(found: Suggestions) -> FieldGroup:
    presence, loads = r"(zone|person|group|binary_sensor)\.", rf"switch\.|{_NUMBERS}"
    fields = [
        found.build_field("presence", "Presence", "Such as zone.home.", presence),
        found.build_field("dump_entity", "Dump load", "A switch or a number.", loads),
        FormField("dump_power", "Its power, in kW", "number"),
        FormField("dump_daily_limit", "Its limit, in kWh a day", "number"),
    ]
    hint = "A dump load uses up energy on days away. It needs its own thermostat and cut-out."
    return FieldGroup("Holidays", fields, hint, is_collapsed=True)


def build_setup_form(found: Suggestions = Suggestions()) -> Form:
    groups = [_build_sensor_group(found), *_build_inverter_groups(found), _BATTERY]
    groups += [*_build_price_groups(found.values.get("tz")), _build_away_group(found)]
    return Form(groups, "Save and check")
