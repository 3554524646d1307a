"""The options that choose and tune a battery controller, generated from the registry."""

from collections.abc import Iterable
from dataclasses import dataclass, field, make_dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from loadveil.battery.controller import Controller
from loadveil.battery.methods import (
    CONTROLLERS,
    DEFAULT_CONTROLLER,
    create_controller,
    get_controller_name,
)
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.cli.options import Seed, TariffSpec, flatten_options
from loadveil.errors import InputError

BatteryOptions = Annotated[Battery, flatten_options("Battery")]
Home = Annotated[
    HomeOptions, flatten_options("Home"), Parameter(negative=None, negative_iterable=())
]

# One field for each controller that has settings. Only the default's options have no prefix.
Tuning: Any = Parameter(name="*")(
    make_dataclass(
        "Tuning",
        [
            (
                name.replace("-", "_"),
                Annotated[
                    kind, Parameter("*" if name == DEFAULT_CONTROLLER else f"--{name}", group=name)
                ],
                field(default=kind()),
            )
            for name, kind in CONTROLLERS.items()
            if getattr(kind, "model_fields", None)
        ],
        frozen=True,
    )
)


@Parameter(name="*")
@dataclass(frozen=True)
class HideOptions:
    method: Annotated[str, Parameter(help=f"{', '.join(CONTROLLERS)}, or module:Class.")] = (
        DEFAULT_CONTROLLER
    )
    tariff: TariffSpec = None
    details: bool = False
    """Add the battery's power and level, which give the true load away."""
    seed: Seed = None
    battery: BatteryOptions = Battery()
    home: Home = HomeOptions()
    tuning: Tuning = Tuning()

    def create_controller(self) -> Controller:
        return create_controllers([self.method], self.tuning)[0]


def create_controllers(methods: Iterable[str], tuning: Any) -> list[Controller]:
    """Return the named controllers with their settings. Reject a setting that none of them uses."""
    controllers = [create_controller(method) for method in methods]
    tuned = {type(settings): settings for settings in vars(tuning).values()}
    for kind, settings in tuned.items():
        if settings.model_fields_set and kind not in map(type, controllers):
            setting = min(settings.model_fields_set).replace("_", " ")
            name = get_controller_name(settings)
            raise InputError(
                f"{setting} is a setting of {name}: leave it out, or choose --method {name}"
            )
    return [tuned.get(type(controller), controller) for controller in controllers]
