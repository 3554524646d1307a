"""The registry of controllers."""

from typing import Any

from loadveil.battery.baselines.best_effort import BestEffort
from loadveil.battery.baselines.cost_only import CostOnly
from loadveil.battery.baselines.daily_constant import DailyConstant
from loadveil.battery.baselines.inverter_modes import ScheduledCharge, SelfConsumption
from loadveil.battery.baselines.nill import Nill
from loadveil.battery.baselines.stepping import Stepping
from loadveil.battery.controller import Controller
from loadveil.battery.rl_blh import RlBlh
from loadveil.battery.veil import Veil
from loadveil.plugins import Registry, create_plugin, get_plugin_name

CONTROLLERS: Registry[Controller] = frozendict(
    {
        "veil": Veil,
        "rl-blh": RlBlh,
        "best-effort": BestEffort,
        "nill": Nill,
        "stepping": Stepping,
        "cost-only": CostOnly,
        "self-consumption": SelfConsumption,
        "scheduled-charge": ScheduledCharge,
        "daily-constant": DailyConstant,
    }
)
DEFAULT_CONTROLLER = "veil"
COMMON_BASELINES = ("self-consumption", "scheduled-charge", "daily-constant")
"""What an inverter can do with no optimiser. The cost of privacy is measured against these."""


def create_controller(method: str | Controller, **settings: Any) -> Controller:
    return create_plugin(method, CONTROLLERS, Controller, **settings)


def get_controller_name(controller: Controller) -> str:
    return get_plugin_name(CONTROLLERS, controller)
