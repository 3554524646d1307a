import json
import math

import pytest

from loadveil import Battery, InputError, compare, hide, simulate_home, write
from loadveil.evaluation.comparison import Offer


@pytest.fixture(scope="module")
def home():
    return simulate_home(10, 1800, seed=0)


def test_yearly_figures_and_payback_follow_from_run(home):
    offer = Offer(sizes_kwh=(5,), price_per_kwh=200, install_price=500)
    result = compare(home, tariff="srp-2016", methods=["cost-only"], offer=offer)
    run = hide(home, Battery(capacity=5), "srp-2016", method="cost-only")
    (option,) = result.options
    saved = run.saved + 0.0704 * run.stored_kwh[-1]
    assert option.yearly_saving == pytest.approx(saved * 36.525)
    assert option.yearly_cycles == pytest.approx(run.cycles * 36.525)
    assert option.payback_years == pytest.approx(1500 / option.yearly_saving)
    assert 0.8 < option.share_of_limit <= 1
    assert option.timing.needs == "14 days of readings; there are 10"


def test_energy_left_in_battery_is_not_scaled_to_a_yearly_cost(home):
    class ChargeOnce:
        def advance(self, state, chunk):
            return chunk.net_w + 1000

    battery = Battery(capacity=5, efficiency=1, wear=0)
    assert hide(home, battery, "0.3", method=ChargeOnce()).saved == pytest.approx(-1.5)
    (option,) = compare(home, battery, "0.3", methods=[ChargeOnce()]).options
    assert (option.yearly_saving, option.saving) == pytest.approx((0, 0), abs=1e-6)


def test_battery_that_saves_nothing_never_pays_back(home):
    offer = Offer(sizes_kwh=(5,), price_per_kwh=200)
    (option,) = compare(home, tariff="flat", methods=["veil"], offer=offer, seed=0).options
    assert (option.payback_years, option.share_of_limit) == (math.inf, None)


def test_what_cannot_run_is_named_and_rest_goes_on(home):
    result = compare(home, methods=["rl-blh"], offer=Offer(sizes_kwh=(2, 5)))
    assert [(option.capacity_kwh, option.saving) for option in result.options] == [(5, None)]
    assert result.left_out[0].startswith("rl-blh at 2 kWh")
    with pytest.raises(InputError, match="guard bands"):
        compare(home, Battery(capacity=2), methods=["rl-blh"])


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ([], [5, 10, 13.5]),
        (["--power", 3], [5, 10, 13.5]),
        (["--capacity", 7], [7]),
        (["--sizes", 8, 3], [3, 8]),
    ],
)
def test_command_tries_sizes_requested(cli, home, tmp_path, options, sizes):
    write(home, tmp_path / "home.parquet")
    message = cli("compare", tmp_path / "home.parquet", "--method", "nill", "--json", *options).out
    assert [option["capacity_kwh"] for option in json.loads(message)["options"]] == sizes


def test_privacy_cost_is_against_baseline_that_saves_most_after_wear():
    methods = "veil", "cost-only", "self-consumption", "scheduled-charge"
    home = simulate_home(10, 1800, seed=0)
    result = compare(home, Battery(capacity=5), "0.27,0-5=0.07", methods=methods, seed=0)
    net = {option.method: option.yearly_saving - option.yearly_wear for option in result.options}
    assert result.privacy_cost.baseline.method == "scheduled-charge"
    assert result.privacy_cost.yearly_cost == pytest.approx(net["scheduled-charge"] - net["veil"])
