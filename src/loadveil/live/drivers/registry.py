"""The registry of drivers, by the config's ``kind``."""

from loadveil.errors import InputError
from loadveil.live.drivers.home_assistant.settings import HomeAssistantSettings
from loadveil.live.drivers.protocol import Driver
from loadveil.live.drivers.simulated import SimulatedSettings
from loadveil.live.drivers.victron import VictronSettings
from loadveil.plugins import Registry, load_plugin_class

DRIVERS: Registry[Driver] = frozendict(
    {
        "victron": VictronSettings,
        "home-assistant": HomeAssistantSettings,
        "simulated": SimulatedSettings,
    }
)


def create_driver(fields: object, context: object) -> Driver:
    """Validate a ``[device]`` table with the driver that its ``kind`` names."""
    if isinstance(fields, Driver):
        return fields
    if not isinstance(fields, dict) or not isinstance(kind := fields.get("kind"), str):
        raise InputError(f"give a table whose kind is one of {', '.join(DRIVERS)}")
    driver = load_plugin_class(kind, DRIVERS, "kind")
    if not (isinstance(driver, type) and issubclass(driver, Driver)):
        raise InputError(f"{kind} must be a subclass of Driver")
    settings = {key: value for key, value in fields.items() if key != "kind"}
    return driver.model_validate(settings, context=context)
