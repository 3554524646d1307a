"""The public entry point of the battery simulator."""

from typing import Any

from loadveil.battery.controller import Controller
from loadveil.battery.methods import DEFAULT_CONTROLLER, create_controller
from loadveil.battery.options import HomeOptions
from loadveil.battery.plant import Battery
from loadveil.battery.run import Run
from loadveil.battery.simulator import simulate_battery
from loadveil.formats.arguments import TariffLike, TraceLike, as_tariff, as_trace


def hide(
    trace: TraceLike,
    battery: Battery = Battery(),
    tariff: TariffLike | None = None,
    *,
    method: str | Controller = DEFAULT_CONTROLLER,
    seed: int | None = None,
    **options: Any,
) -> Run:
    """Simulate ``battery`` behind the home's meter, driven by a named or a custom controller.

    Without ``tariff`` the controller plans on a flat price, and no saving is reported. Without
    ``seed`` the randomness comes from the operating system, as a real defence requires.
    ``options`` are the fields of ``HomeOptions``.
    """
    trace, controller = as_trace(trace), create_controller(method)
    prices = as_tariff(tariff, trace)
    return simulate_battery(trace, battery, prices, controller, seed, HomeOptions(**options))
