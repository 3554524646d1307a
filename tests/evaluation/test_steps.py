import numpy as np
import pytest

from loadveil.evaluation.steps import steps_shown
from loadveil.household import simulate_home


@pytest.fixture(scope="module")
def home():
    return simulate_home(10, 60, seed=1, trips_per_year=0)


@pytest.mark.parametrize(
    ("defence", "share"),
    [
        (lambda watts: watts, 1),
        (lambda watts: 0.25 * watts, 1),
        (lambda watts: np.roll(watts, 97), 1),
        (lambda watts: 0 * watts + 400, 0),
    ],
)
def test_known_answers(home, defence, share):
    finding = steps_shown(home, home.metered(defence(home.mains)))
    assert finding.protected.value == pytest.approx(share, abs=0.01)


def test_hiding_some_days_hides_their_steps(home):
    hidden = home.grid.day % 2 == 0
    large = np.abs(np.diff(home.mains)) >= 500
    finding = steps_shown(home, home.metered(np.where(hidden, 400, home.mains)))
    assert finding.protected.value == pytest.approx(np.mean(~hidden[1:][large]), abs=0.01)


def test_noisy_meter_shows_steps_only_by_chance(home):
    finding = steps_shown(home, home.metered(np.random.default_rng(0).uniform(0, 3000, len(home))))
    assert finding.protected.value > 0.4
    assert finding.verdict == "little recovered"


def test_coarser_meter_is_judged_at_its_own_step(home):
    assert steps_shown(home, home.resample(1800)).protected.value == 1


def test_quiet_hour_has_too_few_steps(home):
    assert "10 steps" in steps_shown(home[:60], home[:60]).needs
