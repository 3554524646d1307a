"""Parse the controllers and batteries of a benchmark, and give each a distinct label."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from loadveil.battery.controller import Controller
from loadveil.battery.methods import CONTROLLERS, create_controller, get_controller_name
from loadveil.battery.plant import Battery
from loadveil.errors import InputError

type Methods = Iterable[str | Controller] | Mapping[str, str | Controller]
"""Controllers, as objects or as text such as ``veil,privacy=3``. A mapping's keys label them."""

_SEPARATOR = re.compile(r",\s*(?=[\w-]+=)")


def create_methods(methods: Methods) -> dict[str, Controller]:
    """Return the controllers by label. Text is its own label, and an object's has its settings."""
    return {
        label: _parse_method(method) if isinstance(method, str) else create_controller(method)
        for label, method in label_methods(methods).items()
    }


def label_methods(methods: Methods) -> dict[str, str | Controller]:
    if isinstance(methods, Mapping):
        return {str(label): method for label, method in methods.items()}
    given = [methods] if isinstance(methods, str | Controller) else list(methods)
    return number_duplicates(
        (item if isinstance(item, str) else _format_method(get_controller_name(item), item), item)
        for item in given
    )


def number_duplicates[Item](labelled: Iterable[tuple[str, Item]]) -> dict[str, Item]:
    """Return the items by label, with `` #2`` and so on after a label that is already in use."""
    items: dict[str, Item] = {}
    counts: Counter[str] = Counter()
    for label, item in labelled:
        unique_label = label
        while unique_label in items:
            counts[label] += 1
            unique_label = f"{label} #{counts[label] + 1}"
        items[unique_label] = item
    return items


def specify_method(method: str | Controller) -> str:
    """Return the text that creates ``method`` again, if all of its settings are single values."""
    if isinstance(method, str):
        return method
    name = get_controller_name(method) if is_built_in(method) else get_class_path(method)
    return _format_method(name, method)


def is_built_in(controller: Controller) -> bool:
    return type(controller) in CONTROLLERS.values()


def get_class_path(plugin: object) -> str:
    return f"{type(plugin).__module__}:{type(plugin).__qualname__}"


def parse_battery(text: str, base: Battery) -> Battery:
    """Return ``base`` with the capacity and settings of text such as ``13.5,export-limit=5``."""
    first, *others = _SEPARATOR.split(text.strip())
    settings = _parse_settings([first if "=" in first else f"capacity={first}", *others])
    names = {field.alias: name for name, field in Battery.model_fields.items()}
    return Battery(**dict(base) | {names.get(key, key): value for key, value in settings.items()})


def label_battery(battery: Battery) -> str:
    """Return the capacity, and each setting that differs from its default."""
    settings = battery.model_dump(by_alias=True, exclude_defaults=True, exclude={"capacity_kwh"})
    others = (f"{name.replace('_', ' ')} {value:g}" for name, value in settings.items())
    return ", ".join([f"{battery.capacity_kwh:g} kWh", *others])


def _parse_method(text: str) -> Controller:
    name, *assignments = _SEPARATOR.split(text.strip())
    settings = _parse_settings(assignments)
    if "," in name or "=" in name or "method" in settings:
        raise InputError(f"cannot parse the controller {text!r}: write it as in veil,privacy=3")
    return create_controller(name, **settings)


def _parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """A value is JSON, such as a number, ``true`` or a list, or else plain text."""
    settings = {}
    for name, _, text in (assignment.partition("=") for assignment in assignments):
        try:
            settings[name.replace("-", "_")] = json.loads(text)
        except ValueError, RecursionError:
            settings[name.replace("-", "_")] = text
    return settings


def _format_method(name: str, controller: Controller) -> str:
    settings = (
        f"{key}={value if isinstance(value, str) else json.dumps(value).removesuffix('.0')}"
        for key, value in _get_changed_settings(controller).items()
    )
    return ",".join([name, *settings])


def _get_changed_settings(controller: Controller) -> dict[str, Any]:
    """Return the constructor's arguments that are single values and differ from their defaults."""
    if isinstance(controller, BaseModel):
        values = controller.model_dump(exclude_defaults=True)
    else:
        values = {
            name: value
            for name, parameter in inspect.signature(type(controller)).parameters.items()
            if isinstance(value := getattr(controller, name, None), str | int | float)
            and value != parameter.default
        }
    return {name: value for name, value in values.items() if isinstance(value, str | int | float)}
