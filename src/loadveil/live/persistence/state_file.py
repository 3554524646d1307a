"""The service's saved state: one JSON file that is replaced atomically."""

import base64
import json
import logging
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
lazy import fcntl

import numpy as np
from numpy.typing import NDArray

from loadveil.battery.load_history import HISTORIES
from loadveil.errors import InputError
from loadveil.live.control.planner import Checkpoint
from loadveil.outputs import write_atomically
from loadveil.store import FORMAT_VERSION

log = logging.getLogger(__name__)
_KIND = "loadveil live state"
_HEADER = json.dumps({"kind": _KIND})[:-1].encode()


class SavedState(NamedTuple):
    checkpoint: Checkpoint
    stored_kwh: float = 0.0
    today: tuple[int, float] = (0, 0.0)  # the local day, and its saving so far
    memory: Mapping[str, NDArray[Any]] = frozendict()  # the loop's own arrays


class StateFile:
    """``setup`` is what the state was learned under: the method, its settings and the battery."""

    def __init__(self, path: Path, setup: dict[str, Any], is_simulated: bool) -> None:
        self.path, self._is_simulated = path, is_simulated
        self._setup = json.loads(json.dumps(setup))

    def load(self) -> SavedState:
        """The saved state. One that cannot be used as it is gets a new name, and is reported."""
        try:
            body, saved = parse_state(self.path)
        except FileNotFoundError:
            return SavedState(Checkpoint({}))
        except CorruptStateError:
            backup = rename_to_backup(self.path, "damaged")
            log.error(
                "%s is damaged: it is now %s, and learning starts again", self.path, backup.name
            )
            return SavedState(Checkpoint({}))
        if self._is_simulated and not body["simulated"]:
            raise InputError(f"{self.path} is a real battery's: give the simulation its own state")
        if body["simulated"] and not self._is_simulated:
            backup = rename_to_backup(self.path, "simulated")
            log.warning("%s was learned in a simulation: it is now %s", self.path, backup.name)
            return SavedState(Checkpoint({}))
        if _drop_unset(body["setup"]) == _drop_unset(self._setup):
            return saved
        routine = {
            name: values for name, values in saved.checkpoint.state.items() if name in HISTORIES
        }
        saved = saved._replace(
            checkpoint=Checkpoint(routine, away_state=saved.checkpoint.away_state)
        )
        with write_atomically(backup := _find_free_name(self.path, "earlier")) as temporary:
            temporary.write_bytes(self.path.read_bytes())
        self.save(saved)
        outcome = "the home's routine is kept" if routine else "learning starts again"
        log.warning("the settings have changed: %s, and the old state is %s", outcome, backup.name)
        return saved

    def save(self, saved: SavedState) -> None:
        body = {
            "setup": self._setup,
            "simulated": self._is_simulated,
            "until_s": saved.checkpoint.until_s,
            "wish_w": saved.checkpoint.target_w,
            "stored_kwh": saved.stored_kwh,
            "today": saved.today,
            "arrays": _encode_arrays(saved.checkpoint.state),
            "away_arrays": _encode_arrays(saved.checkpoint.away_state),
            "loop_arrays": _encode_arrays(saved.memory),
        }
        document = {
            "kind": _KIND,
            "version": FORMAT_VERSION,
            "crc32": _compute_crc32(body),
            "state": body,
        }
        with write_atomically(self.path) as temporary:
            temporary.write_text(json.dumps(document))


class CorruptStateError(Exception):
    """The file is not what was saved."""


def parse_state(path: Path) -> tuple[dict[str, Any], SavedState]:
    """A state file's fields, and the state that they hold."""
    try:
        document = json.loads(path.read_bytes())
        if document["kind"] == _KIND and document["version"] > FORMAT_VERSION:
            raise InputError(f"{path} was saved by a newer Loadveil: upgrade to open it")
        body = document["state"]
        if document["crc32"] != _compute_crc32(body):
            raise CorruptStateError
        arrays, away_state, memory = (
            {name: _decode_array(**packed) for name, packed in group.items()}
            for group in (body["arrays"], body.get("away_arrays", {}), body.get("loop_arrays", {}))
        )
        checkpoint = Checkpoint(arrays, body["until_s"], body["wish_w"], away_state)
        return body, SavedState(checkpoint, body["stored_kwh"], tuple(body["today"]), memory)
    except InputError:
        raise
    except ValueError, KeyError, TypeError, zlib.error:
        raise CorruptStateError from None


def is_state(path: Path) -> bool:
    """Recognise a state file by its header. An unparsable ``.json`` file is a damaged one."""
    with path.open("rb") as file:
        head = file.read(len(_HEADER))
    is_json = path.suffix == ".json"
    return _HEADER.startswith(head) or (is_json and not _is_json_document(path))


def _is_json_document(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes()))
    except ValueError, RecursionError:
        return False


def rename_to_backup(path: Path, reason: str) -> Path:
    return path.rename(_find_free_name(path, reason))


@contextmanager
def lock_state(path: Path) -> Iterator[None]:
    """Hold an exclusive lock, so that no second process controls the battery."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(path.name + ".lock").open("a") as lock:
        if sys.platform != "win32":
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError, PermissionError:
                raise InputError(f"another Loadveil is running on {path}: stop it first") from None
        yield


def _find_free_name(path: Path, reason: str) -> Path:
    names = (path.with_name(f"{path.name}.{reason}-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def _compute_crc32(body: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


def _encode_arrays(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    return {name: _encode_array(values) for name, values in arrays.items()}


def _encode_array(values: NDArray[Any]) -> dict[str, Any]:
    data = base64.b64encode(zlib.compress(values.tobytes(), 1)).decode()
    return {"dtype": values.dtype.str, "shape": values.shape, "data": data}


def _decode_array(dtype: str, shape: list[int], data: str) -> NDArray[Any]:
    return np.frombuffer(zlib.decompress(base64.b64decode(data)), dtype).reshape(shape).copy()


def _drop_unset(setup: dict[str, Any]) -> dict[str, Any]:
    """A setting that is None or 0 equals one that the saving version did not have."""
    return {
        name: _drop_unset(value) if isinstance(value, dict) else value
        for name, value in setup.items()
        if value
    }
