"""The registry of attacks. Every audit runs all of them, in this order."""

from collections.abc import Iterable

from loadveil.evaluation.labelled import ApplianceAttack, OccupancyAttack
from loadveil.evaluation.leaks import LeakAttack
from loadveil.evaluation.protocol import Attack
from loadveil.evaluation.steps import StepAttack
from loadveil.plugins import Registry, create_plugin

ATTACKS: Registry[Attack] = frozendict(
    {
        "leaks": LeakAttack,
        "steps": StepAttack,
        "occupancy": OccupancyAttack,
        "appliances": ApplianceAttack,
    }
)


def create_attacks(extra: Iterable[str | Attack], **configured: Attack) -> tuple[Attack, ...]:
    """Return the built-in attacks, followed by the ``extra`` ones.

    ``configured`` holds instances to use for the built-in attacks of those names.
    """
    built_in = (configured.get(name, name) for name in ATTACKS)
    custom = (item for item in extra if not (isinstance(item, str) and item.lower() in ATTACKS))
    return tuple(create_plugin(item, ATTACKS, Attack) for item in (*built_in, *custom))
