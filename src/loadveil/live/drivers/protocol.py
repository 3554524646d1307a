"""The driver protocol: the ``[device]`` settings of one kind of battery, and how to connect."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from loadveil.battery.plant import Battery
from loadveil.live.drivers.device import Clock, Device
from loadveil.settings import Settings
from loadveil.trace import Trace


@dataclass(frozen=True)
class Site:
    """What a driver needs to connect. With ``control`` false, it must write nothing.

    ``home``, ``stored_kwh`` and ``resume_s`` are the load and initial state of a simulated device.
    """

    battery: Battery
    timezone: str
    state_path: Path
    clock: Clock
    control: bool
    home: Trace | None = None
    stored_kwh: float = 0.0
    resume_s: int = 0


class Driver(Settings):
    """A subclass's fields are the keys under ``[device]``. Only ``connect`` is required."""

    is_simulated: ClassVar[bool] = False

    @abstractmethod
    def connect(self, site: Site) -> Device:
        """Return the device, without waiting for the network."""

    def check_for_control(self) -> None:
        """Raise ``ValueError`` if a setting that control requires is missing."""

    def prepare_home(
        self, zone: str, read: Callable[[Path], Trace], start_s: float, seed: int | None
    ) -> Trace | None:
        """Return the load behind a simulated device."""
        return None

    def read_history(self, days: int) -> Trace | None:
        """Return the load minus any solar that the device has recorded, or raise ``InputError``."""
        return None

    @property
    def controller_defaults(self) -> dict[str, Any]:
        """Settings that suit this device, for any controller that has them."""
        return {}

    @property
    def feedback_s(self) -> float:
        """How long a write may take to show in the readings."""
        return 0.0

    @property
    def follows_load(self) -> bool:
        """False if the inverter can only be told to charge, in time slots."""
        return True

    @property
    def has_prices(self) -> bool:
        return False

    @property
    def duration_s(self) -> int | None:
        """How long a simulation lasts."""
        return None
