"""The contract that every driver in the registry keeps."""

from contextlib import suppress

import pytest
from live.rig import BATTERY, LOOPBACK, Gx, Home, ManualClock, wait_until, write_config
from live.servers import Integration, make_device_table

from loadveil import simulate_home
from loadveil.live.drivers.device import Device, Fault, SetpointCommand
from loadveil.live.drivers.protocol import Site
from loadveil.live.drivers.registry import DRIVERS

pytestmark = pytest.mark.parametrize("kind", DRIVERS)


class DriverRig:
    """A connected device, with the inverter behind it and a function that advances a second."""

    def __init__(self, kind, request, control):
        table, home, self._step = f'kind = "{kind}"', Home(), lambda: None
        stack = request.getfixturevalue("stack")
        if kind == "victron":
            port = request.getfixturevalue("broker").port
            stack.callback((gx := Gx(port)).close)
            table += f'\nhost = "{LOOPBACK}"\nport = {port}\nportal = "gx1"'
            home, self._step = gx.home, gx.step
        elif kind == "home-assistant":
            table = make_device_table(server := request.getfixturevalue("server"))
            self._step = Integration(server, home).step
        config = write_config(request.getfixturevalue("tmp_path"), table)
        load = simulate_home(1, seed=0).unlabelled()
        site = Site(BATTERY, config.timezone, config.state, ManualClock(), control, load, 2.5)
        self.device = config.device.connect(site)
        stack.callback(self.device.close)
        self.inverter = getattr(self.device, "inverter", home.inverter)

    def poll(self, command=None):
        self.device.clock.wait()
        self._step()
        with suppress(Fault):
            reading = self.device.read()
            if command:
                self.device.apply_setpoint(command)
            return reading


def test_reading_has_documented_signs(kind, request):
    rig = DriverRig(kind, request, control=False)
    assert isinstance(rig.device, Device)
    reading = wait_until(lambda: (reading := rig.poll()) and reading.battery_w > 50 and reading)
    assert reading.grid_w + reading.battery_w == pytest.approx(rig.inverter.load_w, abs=30)
    assert reading.minimum_percent == 10 < reading.charge_percent < 100
    assert rig.inverter.setpoint_w is None
    # The values that only the check reads may arrive after the first reading.
    wait_until(lambda: all(result.grade != "fix" for result in rig.device.inspect()))


@pytest.mark.parametrize("action", ["relinquish_control", "close"])
def test_setpoint_holds_until_control_is_relinquished(kind, request, action):
    rig = DriverRig(kind, request, control=True)
    wait_until(
        lambda: rig.poll(SetpointCommand(1000, 0, 3000, 400)) and rig.inverter.setpoint_w == 1000
    )
    getattr(rig.device, action)()
    wait_until(lambda: (rig.poll(), rig.inverter.setpoint_w)[1] is None)
