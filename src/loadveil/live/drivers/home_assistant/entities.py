"""Entities' states, which are text, as numbers in Loadveil's units and signs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from loadveil.live.drivers.device import Fault
from loadveil.live.drivers.home_assistant.client import Entity
from loadveil.live.drivers.home_assistant.settings import Power

type Entities = Mapping[str, Entity]
_WATTS_PER_UNIT = {"W": 1.0, "kW": 1000.0}


def get_entity(entities: Entities, name: str) -> Entity:
    if (entity := entities.get(name)) is None:
        raise Fault(f"Home Assistant has no {name}")
    if entity.state == "unavailable":
        raise Fault(f"{name} is unavailable")
    return entity


def get_number(entities: Entities, name: str) -> float:
    try:
        return float(get_entity(entities, name).state)
    except ValueError:
        raise Fault(f"{name} has no number for its state") from None


def get_percent(entities: Entities, name: str) -> float:
    if get_entity(entities, name).attributes.get("unit_of_measurement", "%") != "%":
        raise Fault(f"{name} must be in %")
    return get_number(entities, name)


def get_is_away(entities: Entities, name: str) -> bool | None:
    """A person's state is the name of a zone, and a zone's is how many are in it."""
    state = entities[name].state if name in entities else "unknown"
    if state in ("unknown", "unavailable"):
        return None
    return int(state) == 0 if state.isdecimal() else state not in ("home", "on")


def get_watts(entities: Entities, power: Power) -> float:
    watts = get_number(entities, power.entity) * _get_scale(entities, power.entity)
    return -watts if power.invert else watts


def _get_scale(entities: Entities, name: str) -> float:
    unit = get_entity(entities, name).attributes.get("unit_of_measurement")
    if unit not in _WATTS_PER_UNIT:
        raise Fault(f"{name} must be in W or kW, and its unit is {unit or 'not set'}")
    return _WATTS_PER_UNIT[unit]


class NumberRange(NamedTuple):
    """What a number entity accepts, in watts of Loadveil's sign, and what it shows."""

    min_w: float = -math.inf
    max_w: float = math.inf
    step_w: float = 1.0
    current_w: float | None = None
    scale: float = 1.0  # the watts that a value of 1 stands for
    precision_w: float = 0.0  # by which the state may differ from the value behind it

    @classmethod
    def from_entity(
        cls, entities: Entities, name: str, sign: int = 1, unit_w: float | None = None
    ) -> NumberRange:
        """Without ``unit_w``, the entity must be in W or kW.

        Home Assistant converts the state and limits to the displayed unit, but leaves the step in
        the native one, which it does not name. So a step of 1 or more is taken to be in W, and a
        smaller one in kW. A state converted from W may be rounded to whole kW.
        """
        entity, scale = get_entity(entities, name), unit_w or _get_scale(entities, name)
        limits = entity.attributes.get("min", -math.inf), entity.attributes.get("max", math.inf)
        min_w, max_w = sorted(limit * sign * scale for limit in limits)
        step = abs(entity.attributes.get("step") or 0)
        step_w = step * (unit_w or (1 if step >= 1 else 1000))
        current_w = None if entity.state == "unknown" else get_number(entities, name) * sign * scale
        precision_w = 500.0 if not unit_w and scale == 1000 and step >= 1 else 0.0
        return cls(min_w, max_w, max(step_w, 1.0), current_w, sign * scale, precision_w)

    @property
    def tolerance_w(self) -> float:
        return self.step_w + self.precision_w

    def round_w(self, requested_w: float, lowest_w: float, highest_w: float) -> float:
        """The setting nearest to ``requested_w``, between the two limits if any is."""
        below_w = math.floor(requested_w / self.step_w) * self.step_w
        chosen_w = min(
            (below_w, below_w + self.step_w),
            key=lambda watts: (not lowest_w <= watts <= highest_w, abs(watts - requested_w)),
        )
        return min(max(chosen_w, self.min_w), self.max_w)
