import math

import numpy as np
import pytest
from scipy.stats import norm

from loadveil.fleet.population.accounting import (
    BUDGET_SHARES,
    UNIT,
    PrivacyBudget,
    get_noise_deviation,
)


@pytest.mark.parametrize(("epsilon", "delta"), [(1, 1e-8), (0.01, 1e-20), (100, 1e-5)])
def test_noise_satisfies_exact_gaussian_bound(epsilon, delta):
    """Balle and Wang (2018), theorem 8, which does not go through OpenDP's conversion."""
    budget = PrivacyBudget(epsilon, delta)
    mu = math.hypot(*(1 / get_noise_deviation(name, budget.noise_scale) for name in BUDGET_SHARES))
    exact = norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)
    assert delta / 100 < exact <= delta
    assert sum(BUDGET_SHARES.values()) == pytest.approx(1)
    for name in BUDGET_SHARES:
        budget.add_noise(name, np.zeros(1, np.int64))
    assert 0.999 * epsilon < budget.compute_spent_epsilon() <= epsilon


def test_noise_has_stated_deviation():
    budget = PrivacyBudget(1, 1e-8)
    noisy = budget.add_noise("mean_day", np.full(3000, 100 * UNIT))
    assert noisy.mean() == pytest.approx(100, abs=1.5)
    assert noisy.std() == pytest.approx(
        get_noise_deviation("mean_day", budget.noise_scale), rel=0.1
    )


def test_share_cannot_be_spent_twice():
    budget = PrivacyBudget(1, 1e-8)
    budget.add_noise("home_count", np.zeros(1, np.int64))
    with pytest.raises(RuntimeError, match="already spent"):
        budget.add_noise("home_count", np.zeros(1, np.int64))
