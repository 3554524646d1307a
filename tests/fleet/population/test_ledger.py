import pytest

from loadveil import InputError
from loadveil.fleet.population import ledger
from loadveil.fleet.population.options import Population
from loadveil.fleet.storage.locations import Location


@pytest.fixture
def obtain_measurement(period, simulate_homes, load_homes, tmp_path):
    """Measure the homes at ``indices``. They are too few for a release, so only the count is."""
    homes = list(simulate_homes(period, 3))

    def obtain(indices, **settings):
        store, _ = load_homes(period, [homes[index] for index in indices])
        reopened = ledger.PrivacyLedger(Location.parse(tmp_path))
        return reopened.obtain_measurement(store, Population(**settings))

    return obtain


@pytest.mark.parametrize("indices", [[0, 1, 2], [0], [0, 2], [0, 1, 1]])
def test_changed_input_is_neither_measured_nor_reused(indices, obtain_measurement, tmp_path):
    first = obtain_measurement([0, 1])
    with pytest.raises(InputError, match=r"the readings changed .* give `remeasure`"):
        obtain_measurement(indices)
    assert [path.name for path in (tmp_path / "ledger").iterdir()] == [first.identifier]
    assert obtain_measurement([1, 0]).identifier == first.identifier


@pytest.mark.parametrize("indices", [[0, 1], [0, 1, 2]])
def test_remeasure_does_not_depend_on_input(indices, obtain_measurement):
    first, second = obtain_measurement([0, 1]), obtain_measurement(indices, remeasure=True)
    assert not second.is_reused
    assert second.statistics.home_count != first.statistics.home_count
    assert obtain_measurement(indices).identifier == second.identifier


def test_superseded_measurement_is_not_reused(obtain_measurement):
    obtain_measurement([0, 1])
    obtain_measurement([0, 1, 2], remeasure=True)
    with pytest.raises(InputError, match="the readings changed"):
        obtain_measurement([0, 1])


def test_measurement_of_other_version_is_not_reused(obtain_measurement, monkeypatch):
    obtain_measurement([0, 1])
    monkeypatch.setattr(ledger, "__version__", "999.0")
    with pytest.raises(InputError, match="Loadveil changed"):
        obtain_measurement([0, 1])
