"""The privacy budget: OpenDP's discrete Gaussian mechanisms, and their composition.

A statistic is a vector of integers that one home changes by at most ``SENSITIVITY`` in L2 norm.
``private_statistics`` must ensure that bound, and this module does the rest.
"""

import math
from collections.abc import Collection
from functools import cache

import numpy as np
lazy from opendp import combinators, domains, measurements, metrics, mod

from loadveil.grid import Floats, Ints

UNIT = 2**20
"""The integer that represents a contribution of norm 1."""
SENSITIVITY = UNIT + 1.0  # the 1 covers floating-point error in a clipped contribution's norm
BUDGET_SHARES = frozendict(
    {
        "home_count": 0.04,
        "exporter_count": 0.02,
        "level_histogram": 0.08,
        "low_level_balance": 0.02,
        "peak_histogram": 0.04,
        "mean_level": 0.09,
        "swing_histogram": 0.02,
        "mean_day": 0.36,
        "day_variation": 0.05,
        "daily_factors": 0.09,
        "fleet_peak": 0.06,
        "duration_curves": 0.04,
        "dynamics": 0.01,
        "export_histogram": 0.02,
        "export_days": 0.04,
        "export_daily_factors": 0.02,
    }
)
"""Each statistic's share of the zero-concentrated budget, rho."""


class PrivacyBudget:
    """One mechanism for each statistic. Together they satisfy (``epsilon``, ``delta``)-DP."""

    def __init__(self, epsilon: float, delta: float) -> None:
        self.delta, self.noise_scale = delta, calibrate_noise_scale(epsilon, delta)
        self._spent: list[str] = []

    def add_noise(self, name: str, total: Ints) -> Floats:
        """Return ``total`` plus noise, in units of the sensitivity. A name can be used once."""
        if name in self._spent:
            raise RuntimeError(f"the budget share of {name} is already spent")
        self._spent.append(name)
        noisy: Floats = np.array(_make_mechanism(name, self.noise_scale)(total.tolist()), float)
        return noisy / UNIT

    def compute_spent_epsilon(self) -> float:
        return _compute_epsilon(self._spent, self.noise_scale, self.delta)


def get_noise_deviation(name: str, noise_scale: float) -> float:
    """Return the standard deviation of a statistic's noise, in units of the sensitivity."""
    return noise_scale / math.sqrt(BUDGET_SHARES[name])


@cache
def calibrate_noise_scale(epsilon: float, delta: float) -> float:
    """Return the smallest ``noise_scale`` at which OpenDP's accounting gives ``epsilon``."""
    return float(
        mod.binary_search(
            lambda scale: _compute_epsilon(BUDGET_SHARES, scale, delta) <= epsilon,
            bounds=(0.05, 2000.0),
        )
    )


def _make_mechanism(name: str, noise_scale: float) -> mod.Measurement:
    mod.enable_features("contrib")
    return measurements.make_gaussian(
        domains.vector_domain(domains.atom_domain(T="i64")),
        metrics.l2_distance(T="f64"),
        scale=get_noise_deviation(name, noise_scale) * UNIT,
    )


def _compute_epsilon(names: Collection[str], noise_scale: float, delta: float) -> float:
    composition = combinators.make_composition(
        [_make_mechanism(name, noise_scale) for name in names]
    )
    approximate = combinators.make_fix_delta(combinators.make_zCDP_to_approxDP(composition), delta)
    return float(approximate.map(SENSITIVITY)[0])  # type: ignore[no-untyped-call]
