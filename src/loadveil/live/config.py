"""The config file. Every key is a field here, or of the settings that a field holds."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from loadveil.battery.controller import Controller
from loadveil.battery.lag.export_mask import DITHER_W
from loadveil.battery.methods import CONTROLLERS, DEFAULT_CONTROLLER, create_controller
from loadveil.battery.plant import Battery
from loadveil.errors import InputError
from loadveil.formats.documents import load_toml
from loadveil.formats.options import normalise_zone_name
from loadveil.formats.tariffs.loading import list_tariff_inputs
from loadveil.live.control.away import AwaySettings
from loadveil.live.drivers.connections import Broker, ConfigPath, TopicLevel
from loadveil.live.drivers.protocol import Driver
from loadveil.live.drivers.registry import create_driver
from loadveil.live.persistence.history import HISTORY_FILES, is_history
from loadveil.live.persistence.state_file import is_state
from loadveil.outputs import PathLike, check_output, parse_path
from loadveil.plugins import load_plugin_class
from loadveil.settings import Settings, describe_validation_error


class StatusSettings(Broker):
    """The broker on which Home Assistant discovers Loadveil's status."""

    id: TopicLevel = "loadveil"
    """Names the topics and the device. Give each battery its own."""
    discovery_prefix: TopicLevel = "homeassistant"
    """Home Assistant's discovery prefix."""


class Config(Settings):
    """The settings of ``loadveil run``."""

    timezone: str
    """The home's time zone."""
    tariff: str | None = Field(None, coerce_numbers_to_str=True)
    """Any tariff specification. Without prices no saving is claimed."""
    state: ConfigPath = Field(Path("state.json"), validate_default=True)
    """Where what is learned is kept."""
    history: ConfigPath = Field(Path("history"), validate_default=True)
    """The directory for load.csv and meter.csv."""
    control: bool = Field(False, strict=True)
    """False only watches and learns. True writes to the battery."""
    method: str = DEFAULT_CONTROLLER
    """The controller."""
    controller: dict[str, Any] = Field(default_factory=dict)
    """That controller's settings."""
    learn_from: ConfigPath | None = None
    """A meter file to learn from, if nothing has been learned yet."""
    unit: str | None = None
    """The unit of learn_from and of a simulated load, where the file does not settle it."""
    meter_minutes: Literal[1, 5, 10, 15, 30, 60] = 15
    """The interval whose energy the meter records."""
    dither_w: float = Field(DITHER_W, ge=0, le=200, alias="dither")
    """Each interval's mean is moved at random by up to this many W, to mask the inverter's lag."""
    export_mask: bool | None = Field(None, strict=True)
    """Hide the inverter's lag in the export register, with a small random export."""
    away: AwaySettings = AwaySettings()
    battery: Battery = Battery()
    device: Driver
    status: StatusSettings | None = None
    _source: Path | None = PrivateAttr(None)

    def model_post_init(self, context: Any) -> None:
        self._source = (context or {}).get("source")

    @field_validator("device", mode="plain")
    @classmethod
    def _create_driver(cls, fields: object, info: ValidationInfo) -> Driver:
        return create_driver(fields, info.context)

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        return normalise_zone_name(name)

    @field_validator("tariff")
    @classmethod
    def _find_tariff_file(cls, spec: str | None, info: ValidationInfo) -> str | None:
        directory = (info.context or {}).get("directory")
        return (
            str(directory / spec) if spec and directory and (directory / spec).is_file() else spec
        )

    @model_validator(mode="after")
    def _validate_control(self) -> Self:
        self.create_controller()
        if not self.control or self.is_simulated:
            return self
        for name in ("capacity_kwh", "power_kw", "grid_limit_kw"):
            if name not in self.battery.model_fields_set:
                key = Battery.model_fields[name].alias
                raise ValueError(f"control = true needs {key} under [battery]: no default is safe")
        self.device.check_for_control()
        if self.export_mask is None and not self.masks_export:
            raise ValueError(
                "control = true needs export_mask, above [battery]. A lagging inverter exports a "
                "little whenever a load stops, which gives the load away. Set export_mask = true "
                "to hide that with 0.2 to 1 kWh of export a day, or false if the site may not "
                "export at all"
            )
        return self

    @property
    def is_simulated(self) -> bool:
        return self.device.is_simulated

    @property
    def masks_export(self) -> bool:
        default = self.is_simulated or self.battery.export_limit_kw > 0
        return default if self.export_mask is None else self.export_mask

    @property
    def history_directory(self) -> Path:
        return self.history / "simulated" if self.is_simulated else self.history

    def check_outputs(self) -> None:
        """Reject a config whose state or history would replace a file that is not the service's."""
        fields = [*dict(self.device).values(), *dict(self.status or {}).values()]
        inputs = [self._source, *list_tariff_inputs(self.tariff)]
        inputs += [value for value in fields if isinstance(value, Path)]
        check_output(self.state, *inputs, self.learn_from, is_own=is_state)
        for name in HISTORY_FILES:
            # A real run only appends to its history, so it may also learn from it.
            learn_from = self.learn_from if self.is_simulated else None
            check_output(
                file := self.history_directory / name, *inputs, learn_from, is_own=is_history
            )
            if file.resolve() == self.state.resolve():
                raise InputError(f"{self.state} is a history file: choose another name for state")

    def create_controller(self) -> Controller:
        kind = load_plugin_class(self.method, CONTROLLERS, "controller")
        fields, defaults = getattr(kind, "model_fields", {}), self.device.controller_defaults
        settings = {name: value for name, value in defaults.items() if name in fields}
        try:
            return create_controller(self.method, **settings | self.controller)
        except ValidationError as error:
            raise InputError(f"controller: {describe_validation_error(error)}") from None


def load_config(path: PathLike) -> Config:
    """Load a TOML config. Its paths are relative to the file's directory."""
    file = parse_path(path)
    return load_toml(file, Config, {"directory": file.absolute().parent, "source": file})
