"""Home Assistant actions, and the action that gives an entity a value."""

from typing import Annotated, Any

from pydantic import Field, JsonValue

from loadveil.live.drivers.connections import require_pattern
from loadveil.settings import Settings

EntityId = Annotated[
    str, require_pattern(r"[a-z0-9_]+\.[a-z0-9_]+", "give an ID such as sensor.grid_power")
]
NUMBER_DOMAINS = "number", "input_number"
SWITCH_DOMAINS = "switch", "input_boolean"


def get_domain(entity: str) -> str:
    return entity.partition(".")[0]


class Action(Settings):
    """A Home Assistant action, such as select.select_option, with its target and data."""

    action: EntityId
    entity: EntityId | None = None
    data: dict[str, JsonValue] = Field(default_factory=dict)

    def build_message(self) -> dict[str, Any]:
        """Return the WebSocket command that calls it."""
        domain, service = self.action.split(".")
        target = {"target": {"entity_id": self.entity}} if self.entity else {}
        fields = {"domain": domain, "service": service, "service_data": self.data, **target}
        return {"type": "call_service", **fields}

    @classmethod
    def from_value(cls, entity: str, value: JsonValue) -> Action:
        """Return the action that sets a number, select or switch, or presses a button."""
        domain = get_domain(entity)
        data: dict[str, JsonValue] = {}
        if domain in NUMBER_DOMAINS and type(value) in (int, float):
            service, data = "set_value", {"value": value}
        elif domain in ("select", "input_select") and isinstance(value, str):
            service, data = "select_option", {"option": value}
        elif domain in SWITCH_DOMAINS and isinstance(value, bool):
            service = "turn_on" if value else "turn_off"
        elif domain in ("button", "input_button") and value is None:
            service = "press"
        else:
            raise ValueError(f"{entity} is not a kind of entity that takes the value {value!r}")
        return cls(action=f"{domain}.{service}", entity=entity, data=data)
