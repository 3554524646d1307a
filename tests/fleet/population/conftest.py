import io
from datetime import date

import numpy as np
import pytest

from loadveil import Trace
from loadveil.fleet.population.fidelity import LoadSummary
from loadveil.fleet.population.period import PublicPeriod
from loadveil.fleet.population.private_statistics import FeatureStore, extract_features


@pytest.fixture(scope="session")
def period():
    """Four weeks of hours, with a clock change."""
    return PublicPeriod(date(2024, 3, 11), date(2024, 4, 7), 3600, "Europe/London")


@pytest.fixture(scope="session")
def simulate_homes():
    def simulate(period, count, solar_share=0.0):
        """Homes with an evening peak, a weekend rise, and cold days from day 10 to day 13."""
        rng, grid = np.random.default_rng(0), period.grid
        shape = (1 + 1.5 * np.exp(-(((grid.hour - 18) / 2) ** 2))) * (1 + 0.2 * (grid.weekday >= 5))
        shape = shape * (1 + 0.4 * np.isin(period.days, range(10, 14)))
        sun_w = 3000 * np.cos((grid.hour - 12) / 3.5).clip(0) * (np.abs(grid.hour - 12) < 6)
        for index in range(count):
            load_w = rng.lognormal(5.5, 0.5) * shape * rng.lognormal(0, 0.6, len(grid))
            if index < solar_share * count:
                net_w = load_w - sun_w * rng.uniform(0.5, 1.5)
                yield Trace(grid, net_w.clip(0), (-net_w).clip(0))
            else:
                yield Trace(grid, load_w)

    return simulate


@pytest.fixture(scope="session")
def load_homes():
    def load(period, homes):
        store, real = FeatureStore(period, io.BytesIO()), LoadSummary(period)
        for home in homes:
            features, readings_w = extract_features(home, period)
            store.add_home(features, readings_w)
            real.add_home(readings_w, float(features["export_w"]))
        return store, real

    return load
