"""The device protocol that the control loop drives, and the clock."""

import time
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from loadveil.tariff import Tariff
from loadveil.trace import Trace

RECOVERY_S = 5.0
RETRY_S = 600.0
"""The wait after a fault that only taking control again can show to be over."""


class Fault(Exception):
    """Control is not safe for now. The message is constant for each cause.

    Control is taken again when there has been no fault for ``wait_s``.
    """

    def __init__(self, reason: str, wait_s: float = RECOVERY_S) -> None:
        super().__init__(reason)
        self.wait_s = wait_s


class Reading(NamedTuple):
    """The home at one instant. Its whole load is ``grid_w + battery_w + solar_w``."""

    grid_w: float  # positive imports
    battery_w: float  # positive discharges, so the load minus any solar is grid_w + battery_w
    charge_percent: float
    minimum_percent: float  # the battery's own reserve
    conflict: str | None = None  # why the battery must be left alone, though it can be read
    solar_w: float | None = None  # the solar output that offsets the load, if it is measured
    pass_through_w: float | None = None  # the part of the load that the battery must not serve
    dc_solar_w: float = 0.0  # charges the cells directly, and is in neither battery_w nor solar_w
    is_away: bool | None = None  # whether the home is empty, if that is known


class SetpointCommand(NamedTuple):
    """A grid set-point, and the range of meter levels that keeps within every limit."""

    setpoint_w: float
    lowest_w: float
    highest_w: float
    net_w: float  # the meter level at which the battery would be idle


class CheckResult(NamedTuple):
    """One line of a check of the set-up."""

    grade: Literal["ok", "note", "fix"]
    text: str

    @classmethod
    def from_fault(cls, fault: Fault | str) -> CheckResult:
        reason = str(fault)
        is_entity_id = "." in reason.split()[0]
        return cls("fix", f"{reason if is_entity_id else reason[0].upper() + reason[1:]}.")


class Clock:
    """Real time. The wall clock may jump; the monotonic one never does."""

    def get_time_s(self) -> float:
        return time.time()

    def get_monotonic_s(self) -> float:
        return time.monotonic()

    def wait(self) -> bool:
        """Sleep until the next whole second. False once a simulation's time has run out."""
        time.sleep(1 - time.time() % 1)
        return True


@runtime_checkable
class Device(Protocol):
    """A battery. No method may wait on the network, except ``close``."""

    has_lag: bool  # whether the inverter takes time to follow
    allows_rewrites: bool  # whether the set-point may be rewritten freely
    stale_s: float  # how long the grid power may stay the same before it counts as frozen
    clock: Clock  # the site's, unless the device simulates time

    def read(self) -> Reading:
        """The latest values, or a ``Fault``."""
        ...

    def apply_setpoint(self, command: SetpointCommand) -> float:
        """Called on every tick while in control. Writes if it must, and returns the level held."""
        ...

    def relinquish_control(self) -> None:
        """Hand control back, now or as soon as the battery can be reached. Any thread may call."""
        ...

    def get_prices(self) -> Tariff | None:
        """Prices that come from the device's side, if any do."""
        return None

    def get_solar_forecast(self) -> Trace | None:
        """The expected ``Reading.solar_w``, as ``mains`` on any grid, if the device has it."""
        return None

    def apply_dump_load(self, watts: float) -> float:
        """Ask for ``watts`` of the dump load, on every tick, and return the power that is on."""
        return 0.0

    def inspect(self) -> list[CheckResult]:
        """What the check mode should say that is particular to this kind of device."""
        ...

    def close(self) -> None:
        """Relinquish control, wait a few seconds for that to be delivered, and disconnect."""
        ...
