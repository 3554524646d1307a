"""Convert the set-up form's values to the live config's tables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from loadveil.app.forms import (
    FieldError,
    FormValues,
    attribute_errors,
    collect_values,
    create_settings,
    locate_errors,
)
from loadveil.app.home_assistant.setup_form import PROFILES, SETPOINTS, build_setup_form
from loadveil.app.steps.tariff_form import format_inline_tariff
from loadveil.battery.plant import Battery
from loadveil.formats.options import normalise_zone_name
from loadveil.live.drivers.home_assistant.settings import (
    DumpLoadSettings,
    HomeAssistantServer,
    HomeAssistantSettings,
    Power,
    PriceSensor,
)

type Table = dict[str, Any]
_REQUIRED = (
    *("grid_power", "battery_power", "charge", "profile", "capacity_kwh", "power_kw"),
    *("minimum_charge", "grid_limit_kw", "tz", "export_mask"),
)
_POWER_SENSORS = "grid_power", "battery_power", "solar_power", "pass_through_power"


def build_config_tables(values: FormValues, core: HomeAssistantServer) -> Table:
    """Return the config, without ``control`` and paths. It is valid for control, too."""
    fields = list(build_setup_form().fields.values())
    answers = collect_values(values, fields)
    _require_answers(answers, *_REQUIRED)
    with attribute_errors("tz"):
        tables: Table = {"timezone": normalise_zone_name(answers["tz"])}
    tables |= {
        "meter_minutes": int(answers.get("meter_minutes", 15)),
        "export_mask": answers["export_mask"] == "yes",
        "battery": create_settings(Battery, values, fields).model_dump(exclude_unset=True),
    }
    device = core.model_dump(exclude_defaults=True) | _build_inverter_table(answers)
    device |= {
        name: _build_power_table(answers, name) for name in _POWER_SENSORS if name in answers
    }
    keys = "charge", "minimum_charge", "memory", "presence"
    device |= {key: answers[key] for key in keys if key in answers}
    if "dump_entity" in answers:
        dump = {key[5:]: value for key, value in answers.items() if key.startswith("dump_")}
        _require_answers(answers, "dump_power", "dump_daily_limit")
        with _attribute_faults("dump_entity"):
            device["dump_load"] = DumpLoadSettings(**dump).model_dump(exclude_unset=True)
    if (source := answers.get("price_source", "typed")) == "typed":
        tables["tariff"] = format_inline_tariff(values)
    elif source != "none":
        device["prices"] = _build_price_table(answers, source)
    settings = HomeAssistantSettings(**device)
    if not (settings.inverter or settings).memory:
        raise FieldError("memory", "ask the maker, and choose flash if in doubt")
    try:
        settings.check_for_control()
    except ValueError as error:
        raise FieldError("memory", str(error)) from None
    return tables | {"device": device | {"kind": "home-assistant"}}


def _require_answers(answers: Table, *names: str) -> None:
    if missing := [name for name in names if name not in answers]:
        raise FieldError(missing[0], "this is needed", *missing[1:])


@contextmanager
def _attribute_faults(name: str) -> Iterator[None]:
    """Show a nested table's validation error beside the field called ``name``."""
    try:
        yield
    except ValidationError as error:
        raise FieldError(name, locate_errors(error, None)[""]) from None


def _build_power_table(answers: Table, name: str) -> Table:
    with _attribute_faults(name):
        return Power(entity=answers[name], invert=f"{name}_sign" in answers).model_dump()


def _build_inverter_table(answers: Table) -> Table:
    if (name := answers["profile"]) in SETPOINTS:
        _require_answers(answers, "setpoint", "release")
        return {name: _build_power_table(answers, "setpoint")} | {
            key: {"action": "script.turn_on", "entity": answers[key]}
            for key in ("engage", "release")
            if key in answers
        }
    keys = PROFILES[name].parameters
    _require_answers(answers, *(f"{name}.{key}" for key in keys))
    parameters = {key: _parse_parameter(answers[f"{name}.{key}"]) for key in keys}
    return {"profile": name, "parameters": parameters}


def _parse_parameter(text: str) -> str | float:
    if not (number := re.fullmatch(r"-?[0-9]{1,9}(\.[0-9]+)?", text)):
        return text
    return float(text) if number[1] else int(text)


def _split_entity_ids(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _build_price_table(answers: Table, source: str) -> Table:
    table: Table = {key: answers[key] for key in ("factor", "surcharge", "area") if key in answers}
    if source == "entities":
        _require_answers(answers, "entities")
        table["entities"] = _split_entity_ids(answers["entities"])
    else:
        table["integration"] = source
    if "export_entities" in answers:
        table["export_entities"] = _split_entity_ids(answers["export_entities"])
    table = PriceSensor(**table).model_dump(exclude_unset=True)
    with _attribute_faults("dynamic_export_price"):
        export_price = answers.get("dynamic_export_price", 0)
        return PriceSensor(**table, export_price=export_price).model_dump(exclude_unset=True)
