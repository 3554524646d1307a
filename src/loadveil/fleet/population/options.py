"""The settings of a population release. All of them are public."""

from collections.abc import Mapping
from datetime import date

from pydantic import Field

from loadveil.errors import InputError
from loadveil.settings import Settings

POPULATION = "population"


class Population(Settings):
    """Synthetic homes, with differential privacy for each real home."""

    epsilon: float = Field(1.0, ge=0.01, le=100)
    """The privacy budget of each home. A smaller one adds more noise, and needs more homes."""
    delta: float = Field(1e-8, ge=1e-20, le=1e-5)
    """The guarantee's delta. It must be at most 0.01 divided by the number of homes."""
    first_day: date | None = None
    """The first date to publish. By default, it is taken from the input."""
    last_day: date | None = None
    """The last date to publish. By default, it is taken from the input."""
    homes: int | None = Field(None, ge=1, le=10_000_000)
    """The number of homes to generate. By default, the noisy count of the real ones."""
    remeasure: bool = False
    """Spend the budget again on new noisy statistics, instead of reusing the ledger's."""


def reject_per_home_settings(settings: Mapping[str, object]) -> None:
    """Raise ``InputError`` for the first of ``settings`` that is not None."""
    if name := next((name for name, value in settings.items() if value is not None), None):
        raise InputError(
            f"`{name}` is not a setting of a population: give a `method` that releases each home, "
            "such as `method=decoy`"
        )
