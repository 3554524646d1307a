"""The versioned file format in which models and records are saved."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from safetensors import SafetensorError, safe_open
lazy from safetensors.numpy import save as serialise

from loadveil.errors import InputError
from loadveil.outputs import PathLike, parse_path, write_atomically

FORMAT_VERSION = 1

type Arrays = dict[str, NDArray[Any]]


def save_arrays(path: PathLike, kind: str, fields: Mapping[str, Any], arrays: Arrays) -> None:
    """Write ``arrays`` and JSON ``fields`` as one safetensors file of that ``kind``."""
    header = {"kind": kind, "version": str(FORMAT_VERSION), "fields": json.dumps(fields)}
    plain = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    header["crc32"] = _compute_crc32(header["fields"], plain)
    with write_atomically(path) as temporary:
        temporary.write_bytes(serialise(plain, metadata=header))


def load_arrays(path: PathLike, kind: str) -> tuple[dict[str, Any], Arrays]:
    """The fields and arrays that ``save_arrays`` wrote."""
    try:
        with safe_open(parse_path(path), framework="numpy") as saved:
            header = saved.metadata() or {}
            arrays = {name: saved.get_tensor(name).copy() for name in saved.keys()}  # noqa: SIM118
        fields, version = json.loads(header["fields"]), int(header["version"])
    except SafetensorError, KeyError, ValueError, TypeError:
        raise InputError(f"{path} is damaged, or is not a saved Loadveil {kind}") from None
    if header.get("kind") != kind:
        raise InputError(f"{path} holds a saved {header.get('kind')}, not a {kind}")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was saved by a newer Loadveil: upgrade to open it")
    if "crc32" in header and header["crc32"] != _compute_crc32(header["fields"], arrays):
        raise InputError(f"{path} is damaged: its checksum does not match")
    return fields, arrays


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def select_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays that ``add_prefix`` gave this ``prefix``, under their own names."""
    start = f"{prefix}/"
    return {name[len(start) :]: arrays[name] for name in arrays if name.startswith(start)}


def require_valid(*conditions: object) -> None:
    """Reject a restored model unless all ``conditions`` hold. Kernels do not check indices."""
    if not all(conditions):
        raise InputError("the saved model is damaged: train it again")


def is_index_array(indices: NDArray[Any], end: int, first: int = 0) -> bool:
    """Return whether ``indices`` are integers in ``range(first, end)``."""
    return indices.dtype.kind in "iu" and bool(np.all((first <= indices) & (indices < end)))


def _compute_crc32(fields: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(fields.encode())
    for name, values in sorted(arrays.items()):
        layout = f"{name} {values.dtype.name} {values.shape}"
        checksum = zlib.crc32(values.tobytes(), zlib.crc32(layout.encode(), checksum))
    return str(checksum)
