import json

import numpy as np
import pytest

from loadveil.errors import InputError
from loadveil.grid import Grid
from loadveil.household import simulate_home
from loadveil.releases.methods import RELEASES, release
from loadveil.releases.protocol import Rewritten
from loadveil.tariff import Band, Schedule
from loadveil.trace import Trace

QUICK = {"hybrid-gan": {"steps": 2, "modulated": False}}


class Plugin:
    def __init__(self, change):
        self.change = change

    def rewrite(self, trace, request):
        return Rewritten(self.change(trace), {"mine": 1}, ("A note.",))


@pytest.fixture(scope="module")
def home():
    complete = simulate_home(3, 120, seed=1, solar_kw=1)
    gap = np.arange(len(complete)) // 50 == 9
    return complete.map_columns(complete.grid, lambda values: np.where(gap, np.nan, values))


@pytest.mark.parametrize("name", RELEASES)
def test_every_method_gives_meters_readings_and_nothing_else(name, home):
    first, again, other = (
        release(home, name, tariff="srp-2016", seed=seed, **QUICK.get(name, {}))
        for seed in (123456789, 123456789, None)
    )
    assert list(first.meter.columns) == ["mains", "export"]
    assert first.meter.grid == home.grid
    assert not np.array_equal(first.meter.mains, home.mains, equal_nan=True)
    np.testing.assert_array_equal(first.meter.mains, again.meter.mains)
    if name != "obfuscate":
        assert not np.array_equal(first.meter.mains, other.meter.mains, equal_nan=True)
    assert abs(first.fidelity.bill_error) < 0.06
    assert first.summary()["method"] == name
    assert "123456789" not in json.dumps(first.summary()) + repr(first)


def test_plug_in_is_measured_and_stripped(home):
    result = release(
        home, Plugin(lambda t: t.map_columns(t.grid, lambda w: 1.1 * w)), tariff="flat"
    )
    summary = result.summary()
    assert list(result.meter.columns) == ["mains", "export"]
    assert (summary["method"], summary["mine"]) == ("Plugin", 1)
    for error in ("energy_error", "export_error", "bill_error", "profile_error"):
        assert summary[error] == pytest.approx(0.1)
    assert summary["mean_absolute_change_w"] == pytest.approx(0.1 * np.nanmean(home.mains))
    assert "A note." in repr(result)


def test_bill_error_counts_moved_energy_and_filled_gaps():
    trace = Trace(Grid(0, 3600, 3, "UTC"), np.array([1000.0, np.nan, 0.0]))
    tariff = Schedule(0.1, (Band(0.3, 60),), daily_charge=0.8)
    moved = Plugin(lambda t: Trace(t.grid, np.array([0.0, 500.0, 500.0])))
    close = release(trace, moved, tariff=tariff).fidelity
    assert (close.energy_error, close.bill_error, close.profile_error) == pytest.approx((0, 1.4, 2))
    assert release(trace, moved).fidelity.bill_error is None


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda t: t[1:], "another time grid"),
        (lambda t: Trace(t.grid, t.mains), "export"),
        (lambda t: Trace(t.grid, t.mains - 1, t.export), "negative"),
        (lambda t: Trace(t.grid, t.mains, t.export + np.inf), "infinite"),
        (lambda t: Trace(t.grid, t.mains * np.nan, t.export), "gap"),
    ],
)
def test_plug_in_that_breaks_protocol_is_caught(home, change, fault):
    with pytest.raises(InputError, match=fault):
        release(home, Plugin(change))


@pytest.mark.parametrize(
    ("method", "settings", "fault"),
    [
        ("blur", {}, "choose from decoy"),
        ("decoy", {"threshold": 5}, "`method` to hybrid-gan or obfuscate or noise"),
        ("noise", {"keep": "bill"}, "`method` to decoy"),
        (Plugin(None), {"keep": "bill"}, "release object"),
    ],
)
def test_wrong_method_or_setting_is_rejected(home, method, settings, fault):
    with pytest.raises(InputError, match=fault):
        release(home, method, **settings)


def test_trace_of_gaps_is_rejected(home):
    with pytest.raises(InputError, match="no readings"):
        release(home[450:500], "noise")


@pytest.mark.parametrize("method", ["decoy", "noise"])
def test_unused_training_data_is_rejected(method):
    home = simulate_home(1, 1800, seed=0)
    with pytest.raises(InputError, match=f"{method} needs no"):
        release(home, method, tariff=0.2, train=home)
