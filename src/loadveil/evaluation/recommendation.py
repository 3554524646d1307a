"""Decide which battery option to buy, if any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loadveil.battery.methods import COMMON_BASELINES, DEFAULT_CONTROLLER
from loadveil.evaluation.findings import LITTLE_SHARE
from loadveil.evaluation.offers import Option

_LEAK_TOLERANCE = 0.05  # about the width of a leak's confidence interval
# Without a price, prefer a smaller battery that saves this share of the best saving.
_SUFFICIENT_SHARE = 0.9
_MIN_SAVING = 0.02


@dataclass(frozen=True)
class PrivacyUpgrade:
    """The cheapest option that leaks clearly less than the recommendation, or than no battery."""

    option: Option
    yearly_cost: float


@dataclass(frozen=True)
class PrivacyCost:
    """Veil beside the common baseline that saves most after wear, on the same battery."""

    option: Option
    baseline: Option

    @property
    def yearly_cost(self) -> float:
        """Negative where Veil also saves more."""
        return _get_net_saving(self.baseline) - _get_net_saving(self.option)

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.option.method,
            "baseline": self.baseline.method,
            "capacity_kwh": self.option.capacity_kwh,
            "yearly_cost": self.yearly_cost,
        }


def compute_privacy_cost(options: Sequence[Option], chosen: Option | None) -> PrivacyCost | None:
    """Compare at the ``chosen`` size, or else the smallest. None without a tariff or a baseline."""
    capacity_kwh = (chosen or options[0]).capacity_kwh
    priced = {
        option.method: option
        for option in options
        if option.capacity_kwh == capacity_kwh and option.yearly_saving is not None
    }
    baselines = [priced[name] for name in COMMON_BASELINES if name in priced]
    if DEFAULT_CONTROLLER not in priced or not baselines:
        return None
    return PrivacyCost(priced[DEFAULT_CONTROLLER], max(baselines, key=_get_net_saving))


def recommend_option(options: Sequence[Option]) -> Option | None:
    """Return the best of the most private options that pay, or None for "buy nothing".

    With a purchase price, an option pays if it saves more than that over the battery's life.
    Without one, it must save after wear. Without a tariff, only the leak is weighed.
    """
    if all(option.yearly_gain is None for option in options):
        private = _select_private(options, floor=0.0)
        return min(private, key=lambda item: (item.capacity_kwh, item.leak), default=None)
    paying = [option for option in options if _is_profitable(option)]
    candidates = _select_private(paying) or paying
    if not candidates or candidates[0].price is not None:
        return max(candidates, key=_get_gain, default=None)
    enough = _SUFFICIENT_SHARE * max(map(_get_gain, candidates))
    sufficient = (option for option in candidates if _get_gain(option) >= enough)
    return min(sufficient, key=lambda option: (option.capacity_kwh, -_get_gain(option)))


def find_privacy_upgrade(options: Sequence[Option], chosen: Option | None) -> PrivacyUpgrade | None:
    """Return what less leak would cost a year, against ``chosen`` or else no battery."""
    current_leak = chosen.leak if chosen else 1.0
    better = [
        option
        for option in options
        if option.yearly_gain is not None and option.leak < current_leak - _LEAK_TOLERANCE
    ]
    if (best := max(_select_private(better), key=_get_gain, default=None)) is None:
        return None
    return PrivacyUpgrade(best, (_get_gain(chosen) if chosen else 0.0) - _get_gain(best))


def _select_private(options: Sequence[Option], floor: float = LITTLE_SHARE) -> list[Option]:
    """Return the options whose leak is below ``floor``, or nearly as low as any."""
    measured = [option for option in options if option.timing.conclusive]
    limit = max(floor, min((item.leak for item in measured), default=0.0) + _LEAK_TOLERANCE)
    return [option for option in measured if option.leak <= limit]


def _get_net_saving(option: Option) -> float:
    return (option.yearly_saving or 0.0) - (option.yearly_wear or 0.0)


def _get_gain(option: Option) -> float:
    return option.yearly_gain or 0.0


def _is_profitable(option: Option) -> bool:
    is_material = option.price is not None or option.saving is None or option.saving >= _MIN_SAVING
    return _get_gain(option) > 0 and is_material
