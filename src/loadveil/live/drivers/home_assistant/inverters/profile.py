"""An inverter profile: the actions that steer one make, as data."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, ValidationError, model_validator

from loadveil.errors import InputError
from loadveil.formats.documents import load_toml
from loadveil.live.control.setpoint_log import REWRITE_S
from loadveil.live.drivers.home_assistant.actions import Action
from loadveil.outputs import parse_path
from loadveil.settings import Settings, describe_validation_error

type ProfileParameter = str | int | float
PROFILE_FILES = frozendict(
    (path.stem, path) for path in sorted(Path(__file__).with_name("profiles").glob("*.toml"))
)
_POSITIVE = frozendict(grid="import", battery="discharge", slots="discharge")
_NEGATIVE = frozendict(grid="export", battery="charge", slots="charge")
_POWER_SIGNS = frozendict({"{power}": 1, "{-power}": -1})


def build_power_variables(power: float) -> dict[str, JsonValue]:
    """Return the value of each placeholder for ``power``, in the profile's unit."""
    signed = round(power) if power == round(power) else round(power, 6)
    words: list[JsonValue] = [*divmod(round(power) % 2**32, 2**16)]
    return {"power": signed, "-power": -signed, "abs_power": abs(signed), "power_words": words}


def substitute_placeholders(template: Any, variables: Mapping[str, JsonValue]) -> Any:
    """Replace each string that is exactly ``{name}`` with that variable, keeping its type."""
    match template:
        case dict():
            return {
                key: substitute_placeholders(value, variables) for key, value in template.items()
            }
        case list() | tuple():
            return [substitute_placeholders(value, variables) for value in template]
        case str() if template.startswith("{") and template.endswith("}"):
            return variables.get(template[1:-1], template)
    return template


class ProfileStep(Settings):
    """An ``action`` with its ``data``, or else an ``entity`` with its ``value``."""

    action: str | None = None
    entity: str | None = None
    data: dict[str, JsonValue] = Field(default_factory=dict)
    value: JsonValue = None
    when: Literal["charge", "discharge", "import", "export"] | None = None
    """The direction in which the step applies. 0 W counts as discharge, or as import."""
    once: bool | None = None
    """Skip the step while it is in force. The default is true for a constant ``value``."""
    writes: int = Field(1, ge=0, le=20)
    """What the step costs of the flash budget."""

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if (self.value is not None) if self.action else (not self.entity or self.data):
            raise ValueError("give an action with its data, or an entity with its value")
        return self

    @property
    def is_power_number(self) -> bool:
        return self.value in ("{power}", "{-power}", "{abs_power}")

    @property
    def runs_once(self) -> bool:
        is_constant = self.value is not None and not self.is_power_number
        return is_constant if self.once is None else self.once

    def get_sign(self, is_negative: bool) -> int:
        """Return the sign of a power number's value, relative to the set-point's."""
        return _POWER_SIGNS.get(str(self.value), -1 if is_negative else 1)

    @cached_property
    def has_power(self) -> bool:
        """Whether the action depends on the power."""
        return self._idle_action != self._validate_action(1.0)

    def build_action(self, power: float = 0.0) -> Action:
        """Only the data varies with ``power``, so the rest is validated once."""
        if not self.has_power:
            return self._idle_action
        template = self.data if self.action else {"value": self.value}
        data = substitute_placeholders(template, build_power_variables(power))
        return self._idle_action.model_copy(update={"data": data})

    @cached_property
    def _idle_action(self) -> Action:
        return self._validate_action(0.0)

    def _validate_action(self, power: float) -> Action:
        variables = build_power_variables(power)
        if self.action:
            data = substitute_placeholders(self.data, variables)
            return Action(action=self.action, entity=self.entity, data=data)
        return Action.from_value(self.entity or "", substitute_placeholders(self.value, variables))


class InverterProfile(Settings):
    """Power is positive for import where ``control`` is grid, and else for discharge."""

    name: str
    source: str = ""
    """The integration whose entities and actions these are."""
    integration: str = ""
    """Its domain in Home Assistant, by which a proposal recognises it."""
    tried_on_hardware: bool = False
    setup: str = ""
    """What the user must set first. The check mode prints it."""
    control: Literal["grid", "battery", "slots"]
    """The inverter holds the grid power, or the battery power, or can only be told to charge."""
    memory: Literal["ram", "flash"] | None = None
    """Where it keeps what is written. If no source says, the config must."""
    writes_per_day: int = Field(24, ge=4, le=100)
    watts_per_unit: float | str = 1.0
    """The power of one unit of a written value, such as the battery's voltage for amperes."""
    full_scale: float = Field(1.0, gt=0)
    """The written value that stands for ``watts_per_unit``: 100 for per cent of a rating."""
    step_w: float = Field(1.0, ge=1, le=1000, alias="step")
    """The inverter's resolution, where no number entity has a coarser one."""
    poll_s: float = Field(0.0, ge=0, le=60, alias="poll")
    """Seconds between the integration's readings."""
    delay_s: float = Field(3.0, ge=1, le=30, alias="delay")
    """Seconds until the inverter starts to follow a write."""
    refresh_s: float = Field(REWRITE_S, ge=1, le=60, alias="refresh")
    """Seconds after which an unchanged power is written to RAM again, so that it cannot lapse."""
    gain: float = Field(0.9, gt=0, le=1)
    """The share of the grid's error by which each reading moves the battery power."""
    reverse_on_decrease: bool = False
    """Write the power numbers in reverse order when the power falls, as a pair of limits needs."""
    parameters: dict[str, ProfileParameter] = Field(default_factory=dict)
    """Each placeholder's default. The config must replace one that is empty or contains *."""
    write: tuple[ProfileStep, ...] = Field(min_length=1)
    release: tuple[ProfileStep, ...]

    @model_validator(mode="after")
    def _check_directions(self) -> Self:
        directions = _POSITIVE[self.control], _NEGATIVE[self.control]
        if any(step.when not in (None, *directions) for step in self.write):
            raise ValueError(f"with control = {self.control}, when is {' or '.join(directions)}")
        return self

    @property
    def unit_w(self) -> float:
        """The power of a written value of 1."""
        return float(self.watts_per_unit) / self.full_scale

    def list_write_steps(self, is_negative: bool) -> list[ProfileStep]:
        direction = (_NEGATIVE if is_negative else _POSITIVE)[self.control]
        return [step for step in self.write if step.when in (None, direction)]

    def list_entity_ids(self) -> list[str]:
        steps = *self.write, *self.release
        return list(dict.fromkeys(step.entity for step in steps if step.entity))

    def list_unset_parameters(self, given: Mapping[str, ProfileParameter]) -> list[str]:
        values = self.parameters | dict(given)
        return [name for name, value in values.items() if value == "" or "*" in str(value)]

    def bind_parameters(
        self, given: Mapping[str, ProfileParameter], timeout_s: int
    ) -> InverterProfile:
        """Return the profile with only the power left as a placeholder, or raise ``ValueError``."""
        if unknown := given.keys() - self.parameters:
            known = ", ".join(self.parameters) or "no parameters"
            raise ValueError(f"parameters has {min(unknown)}, but {self.name} takes {known}")
        if unset := self.list_unset_parameters(given):
            examples = (f'{name} = "{self.parameters[name] or "..."}"' for name in unset)
            raise ValueError(f"the profile needs, under [device.parameters]: {', '.join(examples)}")
        timeouts = {"timeout_seconds": timeout_s, "timeout_minutes": timeout_s // 60}
        fields = substitute_placeholders(
            self.model_dump(), {**self.parameters, **given, **timeouts}
        )
        if isinstance(unit_w := fields["watts_per_unit"], str) or unit_w <= 0:
            raise ValueError(f"{self.watts_per_unit} must be a positive number")
        bound = InverterProfile.model_validate(fields)
        for step in bound.write + bound.release:
            try:
                text = step.build_action().model_dump_json()
            except ValidationError as error:
                raise ValueError(describe_validation_error(error)) from None
            if placeholder := re.search(r'"(\{[\w-]+\})"', text):
                raise ValueError(f"{placeholder[1]} is not one of the profile's parameters")
        return bound


def load_profile(name: str, directory: Path = Path()) -> InverterProfile:
    """Load a built-in profile by its name, or a .toml file relative to ``directory``."""
    if name not in PROFILE_FILES and not name.endswith(".toml"):
        raise InputError(f"give a .toml file, or one of {', '.join(PROFILE_FILES)}")
    file = PROFILE_FILES.get(name) or directory / parse_path(name)
    profile = load_toml(file, InverterProfile)
    if not profile.release:
        raise InputError(f"{file}: release needs at least one step")
    return profile
