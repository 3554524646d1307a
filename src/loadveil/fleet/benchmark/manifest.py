"""The versions, settings and checksums that repeat a benchmark.

A manifest holds no time or path of its run, so those of two identical runs are identical.
"""

import hashlib
import json
import platform
from collections.abc import Mapping, Set
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from loadveil import __version__
from loadveil.fleet.benchmark.specifications import get_class_path, is_built_in
from loadveil.fleet.benchmark.trials import BenchmarkJob
from loadveil.fleet.execution.source_digest import hash_source
from loadveil.tariff import Tariff

MANIFEST_VERSION = 1
_LIBRARIES = ("numpy", "scipy", "numba", "polars", "tzdata")


def render_manifest(
    job: BenchmarkJob,
    arguments: Mapping[str, Any],
    homes: Mapping[str, Mapping[str, Any]],
    trials_csv: bytes,
) -> bytes:
    """``arguments`` are those of ``compare_fleet`` that ``job`` holds in another form."""
    reader = job.reading.reader
    reading = job.reading.model_dump(mode="json", exclude_defaults=True, exclude={"reader"})
    if reader is not None:
        reading["reader"] = reader if isinstance(reader, str) else get_class_path(reader)
    plugins = [*(item for item in job.methods.values() if not is_built_in(item)), *job.attacks]
    manifest = {
        "manifest_version": MANIFEST_VERSION,
        "versions": {
            "loadveil": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
            "platform": f"{platform.system()} {platform.machine()}",
        },
        "settings": {
            **arguments,
            "batteries": [battery.model_dump() for battery in job.batteries.values()],
            "seed": job.seeds[0],
            "seeds": len(job.seeds),
            "warm_up_days": job.warm_up_days,
            "adaptive_attack": job.adaptive_attack,
            "home": job.options.model_dump(mode="json", exclude_defaults=True),
            "reading": reading,
        },
        "sha256": {
            "sources": {get_class_path(plugin): hash_source(plugin) for plugin in plugins},
            "tariffs": {label: _hash_tariff(tariff) for label, tariff in job.tariffs.items()},
            "homes": homes,
            "trials": hashlib.sha256(trials_csv).hexdigest(),
        },
    }
    return json.dumps(manifest, indent=2).encode() + b"\n"


def _hash_tariff(tariff: Tariff) -> str:
    """Hash the prices and terms, without the name, which may be a path."""

    def convert_value(value: object) -> object:
        if isinstance(value, np.ndarray):
            return value.tolist()
        return sorted(value) if isinstance(value, Set) else str(value)

    terms = json.dumps(asdict(tariff) | {"name": None}, default=convert_value)
    return hashlib.sha256(terms.encode()).hexdigest()
