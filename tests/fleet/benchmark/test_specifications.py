from dataclasses import dataclass

from loadveil import Battery, Veil
from loadveil.fleet.benchmark import specifications


@dataclass
class Constant:
    level_w: float = 400.0

    def advance(self, state, chunk): ...


class Opaque:
    def __init__(self, level_w):
        self._level_w = level_w

    def advance(self, state, chunk): ...


def test_each_setting_of_a_controller_gets_its_own_label():
    methods = ["veil", "veil,privacy=3,slot-minutes=60", Veil(privacy=0.5), Veil()]
    methods += [Constant(), Constant(250.0), Opaque(1), Opaque(2)]
    created = specifications.create_methods(methods)
    assert list(created) == [
        *("veil", "veil,privacy=3,slot-minutes=60", "veil,privacy=0.5", "veil #2"),
        *("Constant", "Constant,level_w=250", "Opaque", "Opaque #2"),
    ]
    assert created["veil,privacy=3,slot-minutes=60"] == Veil(privacy=3, slot_minutes=60)


def test_mapping_names_the_rows_and_text_recreates_an_object():
    text = specifications.specify_method(Veil(privacy=3))
    assert specifications.create_methods({"Strict": text}) == {"Strict": Veil(privacy=3)}


def test_battery_text_overrides_the_base_battery():
    battery = specifications.parse_battery("13.5,export-limit=5", Battery(power=3, capacity=1))
    assert battery == Battery(capacity=13.5, power=3, export_limit=5)
    assert specifications.label_battery(battery) == "13.5 kWh, power 3, export limit 5"
    assert specifications.parse_battery("power_kw=2", Battery(power=3)) == Battery(power=2)
