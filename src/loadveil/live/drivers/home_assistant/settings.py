"""The entities and actions that stand for a battery in Home Assistant."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from loadveil.live.drivers.connections import ConfigPath, Server, load_secret, require_pattern
from loadveil.live.drivers.home_assistant.actions import (
    NUMBER_DOMAINS,
    SWITCH_DOMAINS,
    Action,
    EntityId,
    get_domain,
)
from loadveil.live.drivers.home_assistant.inverters.profile import (
    InverterProfile,
    ProfileParameter,
    ProfileStep,
    load_profile,
)
from loadveil.live.drivers.home_assistant.inverters.strategies import MAX_SLOT_S
from loadveil.live.drivers.protocol import Driver, Site
from loadveil.settings import Settings
from loadveil.trace import Trace
lazy from loadveil.live.drivers.home_assistant.driver import HomeAssistant
lazy from loadveil.live.drivers.home_assistant.energy.recorder import read_recorder

_RAM_TIMEOUT_S = 120
WATCHDOG_AUTOMATION = "automation.release_the_battery_when_loadveil_falls_silent"
"""The entity of the automation in contrib/home-assistant/loadveil.yaml."""
DUMP_LOAD_AUTOMATION = "automation.turn_off_the_dump_load_when_loadveil_falls_silent"


class Power(Settings):
    """An entity in W or kW. In the config, its ID alone will do."""

    entity: EntityId
    invert: bool = False
    """True if the entity's sign is the opposite of the one that its key asks for."""

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, fields: Any) -> Any:
        return {"entity": fields} if isinstance(fields, str) else fields


class PriceSensor(Settings):
    """A source of prices. The price paid is value x factor + surcharge."""

    entities: tuple[EntityId, ...] = ()
    """Entities whose attributes list prices."""
    integration: Literal["nordpool", "tibber"] | None = None
    """Or a core integration that lists them through an action."""
    area: str | None = None
    """Nord Pool's area or Tibber's home, if the integration has several."""
    factor: float | None = Field(None, gt=0)
    """By default, what converts the entity's unit to whole currency units per kWh."""
    surcharge: float = 0.0
    export_entities: tuple[EntityId, ...] = ()
    """Entities whose attributes list what export earns, such as Amber's feed-in sensors."""
    export_factor: float | None = Field(None, gt=0)
    """As ``factor``, for ``export_entities``. No surcharge is added to those."""
    export_price: float = 0.0
    """What export earns at times that ``export_entities`` do not list."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.entities) == bool(self.integration):
            raise ValueError("give entities or integration, and not both")
        if shared := set(self.entities) & set(self.export_entities):
            raise ValueError(f"{min(shared)} is in both entities and export_entities")
        return self


class DumpLoadSettings(Settings):
    """A load that may use up energy. It must have its own thermostat and cut-out."""

    entity: EntityId
    """A switch, or a number in W or kW."""
    power_kw: float = Field(gt=0, le=50, alias="power")
    """What the switch's load draws, or the most to ask of the number."""
    daily_limit_kwh: float = Field(gt=0, le=500, alias="daily_limit")
    minimum_on_s: float = Field(300.0, ge=10, le=7200, alias="minimum_on")
    minimum_off_s: float = Field(300.0, ge=10, le=7200, alias="minimum_off")
    watchdog: EntityId = "timer.loadveil_dump_load"
    """The timer whose end makes Home Assistant turn the load off."""

    @model_validator(mode="after")
    def _check_entity(self) -> Self:
        if get_domain(self.entity) not in SWITCH_DOMAINS + NUMBER_DOMAINS:
            raise ValueError("entity must be a switch or a number")
        return self

    @property
    def is_switch(self) -> bool:
        return get_domain(self.entity) in SWITCH_DOMAINS

    def build_action(self, value: float) -> Action:
        return Action.from_value(self.entity, value > 0 if self.is_switch else value)


class HomeAssistantServer(Server):
    """The address of Home Assistant's WebSocket API, and the token for it."""

    path: Annotated[str, require_pattern(r"(/[\w.~-]+)+", "give a path such as /api/websocket")] = (
        "/api/websocket"
    )
    """Behind the Supervisor, it is /core/websocket."""
    token_env: str = "LOADVEIL_TOKEN"
    """The environment variable that holds a long-lived access token."""
    token_file: ConfigPath | None = None
    """A file that holds it."""

    def load_token(self) -> str:
        return load_secret("token", self.token_env, self.token_file) or ""


class HomeAssistantSettings(HomeAssistantServer, Driver):
    """A battery behind Home Assistant."""

    grid_power: Power
    """Positive imports."""
    battery_power: Power
    """Positive discharges."""
    load_power: Power | None = None
    """The home's consumption. Only the check mode reads it, to test the signs."""
    solar_power: Power | None = None
    """The solar output."""
    dc_solar: bool = Field(False, strict=True)
    """True if that solar feeds the battery's DC side, and [battery] power is the AC rating."""
    pass_through_power: Power | None = None
    """A load that the battery must not serve, such as a car's charger."""
    charge: EntityId
    """The state of charge, in per cent."""
    minimum_charge: Annotated[float, Field(ge=0, lt=100)] | EntityId = 20.0
    """The battery's own minimum in per cent, or the entity that holds it."""
    profile: InverterProfile | None = None
    """The name of a built-in inverter profile, or the path of a .toml file."""
    parameters: dict[str, ProfileParameter] = Field(default_factory=dict)
    """The entities and ratings that the profile needs."""
    grid_setpoint: Power | None = None
    """Without a profile: a number that the inverter holds the grid at. Positive imports."""
    battery_setpoint: Power | None = None
    """Or a number that sets the battery's power. Positive discharges."""
    engage: Action | None = None
    """What makes the battery obey that number, if anything must."""
    release: Action | None = None
    """What returns the battery to normal operation."""
    memory: Literal["ram", "flash"] | None = None
    """Where the inverter keeps the set-point. This and the next three override the profile's."""
    writes_per_day: int | None = Field(None, ge=4, le=100)
    """The budget for flash. 24 a day use up 100,000 writes in 11 years."""
    response_s: float | None = Field(None, ge=1, le=30, alias="response")
    """Seconds until the inverter starts to follow a write. Writes are at least this far apart."""
    poll_s: float | None = Field(None, ge=0, le=60, alias="poll")
    """Seconds between readings of the grid power."""
    stale_s: float | None = Field(None, ge=5, le=600, alias="stale")
    """Seconds for which the grid power may stay the same before it counts as frozen."""
    watchdog: EntityId = "timer.loadveil_watchdog"
    """The timer whose end makes Home Assistant release the battery."""
    allow_no_watchdog: bool = Field(False, strict=True)
    """True takes control without that timer, for an inverter that has a timeout of its own."""
    prices: PriceSensor | None = None
    presence: EntityId | None = None
    """An entity that is home, on or above 0 while anyone is in."""
    dump_load: DumpLoadSettings | None = None
    learn_from_recorder: bool = Field(True, strict=True)
    """Learn from the Energy dashboard's history, if there is no other."""

    @field_validator("profile", mode="before")
    @classmethod
    def _load_profile(cls, name: object, info: ValidationInfo) -> object:
        directory = (info.context or {}).get("directory", Path())
        return (
            name if isinstance(name, InverterProfile | None) else load_profile(str(name), directory)
        )

    @model_validator(mode="after")
    def _check_numbers(self) -> Self:
        if self.profile and (self.number or self.engage or self.release):
            raise ValueError("give a profile, or a set-point with engage and release, not both")
        if self.parameters and not self.profile:
            raise ValueError("parameters have no effect without a profile")
        if self.grid_setpoint and self.battery_setpoint:
            raise ValueError("give grid_setpoint or battery_setpoint, not both")
        if self.number and get_domain(self.number.entity) not in NUMBER_DOMAINS:
            raise ValueError("the set-point must be a number or input_number entity")
        if self.dc_solar and not self.solar_power:
            raise ValueError("dc_solar = true needs solar_power")
        _ = self.inverter  # its errors belong to the config's validation
        return self

    @cached_property
    def inverter(self) -> InverterProfile | None:
        """The profile with this config's parameters and overrides. None without a set-point."""
        if not (profile := self.profile or self._build_number_profile()):
            return None
        overrides = {
            "memory": self.memory,
            "writes_per_day": self.writes_per_day,
            "delay_s": self.response_s,
            "poll_s": self.poll_s,
        }
        profile = profile.model_copy(update={k: v for k, v in overrides.items() if v is not None})
        if profile.control == "battery" and profile.memory == "flash":
            profile = profile.model_copy(update={"control": "slots"})
        if not self.profile:
            return profile
        timeout_s = MAX_SLOT_S if profile.memory == "flash" else _RAM_TIMEOUT_S
        return profile.bind_parameters(self.parameters, timeout_s)

    def _build_number_profile(self) -> InverterProfile | None:
        if not (number := self.number):
            return None
        power = ProfileStep(entity=number.entity, value="{-power}" if number.invert else "{power}")
        engage, release = (
            (ProfileStep(**action.model_dump(), once=True),) if action else ()
            for action in (self.engage, self.release)
        )
        return InverterProfile(
            name=number.entity,
            control="grid" if self.grid_setpoint else "battery",
            gain=0.9 if self.poll_s else 0.4,
            write=(power, *engage),  # in this order, the battery never obeys an old value
            release=release,
        )

    @property
    def power_sensors(self) -> list[Power]:
        optional = self.load_power, self.solar_power, self.pass_through_power
        return [self.grid_power, self.battery_power, *filter(None, optional)]

    @property
    def number(self) -> Power | None:
        return self.grid_setpoint or self.battery_setpoint

    @property
    def controller_defaults(self) -> dict[str, Any]:
        """Hourly pulses, where each set-point wears the inverter's flash."""
        is_flash = self.inverter and self.inverter.memory == "flash"
        return {"slot_minutes": 60, "pulse_minutes": 60} if is_flash else {}

    @property
    def feedback_s(self) -> float:
        return self.inverter.delay_s + self.inverter.poll_s if self.inverter else 0.0

    @property
    def follows_load(self) -> bool:
        return not self.inverter or self.inverter.control != "slots"

    @property
    def has_prices(self) -> bool:
        return self.prices is not None

    def connect(self, site: Site) -> HomeAssistant:
        return HomeAssistant(self, site)

    def read_history(self, days: int) -> Trace | None:
        return read_recorder(self, days) if self.learn_from_recorder else None

    def list_entity_ids(self) -> list[str]:
        named = [power.entity for power in self.power_sensors]
        named += self.inverter.list_entity_ids() if self.inverter else []
        if dump := self.dump_load:
            named += dump.entity, dump.watchdog, DUMP_LOAD_AUTOMATION
        listed = self.prices.entities + self.prices.export_entities if self.prices else ()
        others = (
            self.charge,
            self.minimum_charge,
            self.presence,
            self.watchdog,
            WATCHDOG_AUTOMATION,
            *listed,
        )
        return sorted({name for name in (*named, *others) if isinstance(name, str)})

    def check_for_control(self) -> None:
        release, memory = self.profile or self.release, (self.inverter or self).memory
        needed = {
            "a profile, or grid_setpoint or battery_setpoint, the number to write": self.inverter,
            "release, the action that returns the battery to normal operation": release,
            'memory = "ram" or "flash", where the inverter keeps its set-point': memory,
        }
        if missing := [what for what, given in needed.items() if not given]:
            raise ValueError(f"control = true needs, under [device]: {'; and '.join(missing)}")
        if self.battery_setpoint and self.memory == "flash":
            raise ValueError(
                "a battery_setpoint must be rewritten every few seconds to follow the load, "
                "which would wear out flash: use a grid_setpoint, or leave control off"
            )
