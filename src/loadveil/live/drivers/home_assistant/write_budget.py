"""The day's writes to an inverter's flash, counted on disk before each one is made."""

import json
import logging
from contextlib import suppress
from pathlib import Path

from loadveil.grid import get_local_day
from loadveil.live.drivers.device import Clock, Fault
from loadveil.live.persistence.state_file import rename_to_backup
from loadveil.outputs import check_output, write_atomically
from loadveil.store import FORMAT_VERSION

log = logging.getLogger(__name__)

_HEADER = b'{"version": '


def _is_budget(path: Path) -> bool:
    return _HEADER.startswith(path.read_bytes()[: len(_HEADER)].rstrip(b"\0"))


class WriteBudget:
    """``is_held`` says whether a release is pending, so that a restart writes one only then."""

    def __init__(self, path: Path, per_day: int, zone: str, clock: Clock) -> None:
        self._path, self._per_day, self._zone, self._clock = path, per_day, zone, clock
        self._day, self._spent, self.is_held = self._get_today(), 0, False
        check_output(path, is_own=_is_budget)
        try:
            saved = json.loads(path.read_bytes())
            self._day = int(saved["day"])
            self._spent = int(saved["spent"])
            self.is_held = saved["held"]
        except FileNotFoundError:
            pass
        except ValueError, KeyError, TypeError:
            backup = rename_to_backup(path, "damaged")
            log.error(
                "%s is damaged: it is now %s, and today's writes count as spent", path, backup.name
            )
            self._spent, self.is_held = per_day, True
            self.record_release(0)

    @property
    def remaining(self) -> int:
        today = self._get_today()
        if today > self._day:
            self._spent = 0
        self._day = today  # a clock that is set back keeps the count
        return self._per_day - self._spent

    def spend(self, reserved: int, count: int = 1) -> None:
        """Count writes, or raise a ``Fault`` if fewer than ``reserved`` would be left."""
        if self.remaining - count < reserved:
            raise Fault("today's writes to the inverter's flash are spent")
        try:
            self._save(self._spent + count, is_held=True)
        except OSError as error:
            raise Fault(f"cannot count writes in {self._path.name}: {error.strerror}") from None
        self._spent, self.is_held = self._spent + count, True

    def record_release(self, count: int, is_held: bool = True) -> None:
        """Count the writes of the release steps, which may exceed the budget."""
        self._spent, self.is_held = self._per_day - self.remaining + count, is_held
        with suppress(OSError):
            self._save(self._spent, is_held)

    def confirm_release(self) -> None:
        self.record_release(0, is_held=False)

    def _save(self, spent: int, is_held: bool) -> None:
        fields = {"version": FORMAT_VERSION, "day": self._day, "spent": spent, "held": is_held}
        with write_atomically(self._path) as temporary:
            temporary.write_text(json.dumps(fields))

    def _get_today(self) -> int:
        return get_local_day(int(self._clock.get_time_s()), self._zone)
