"""The per-home task that a worker runs."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from loadveil.errors import InputError
from loadveil.fleet.storage.home_files import HomeFiles
from loadveil.formats.options import ReadOptions
from loadveil.parallel import run_serially
from loadveil.store import Arrays
from loadveil.trace import Trace

type Row = dict[str, Any]
"""A home's line of the summary table: numbers, text and None."""


@dataclass(frozen=True, repr=False)
class TaskOutcome:
    """One home's result. ``content`` is its output file, and ``error`` is set if it failed."""

    row: Row = field(default_factory=dict)
    content: bytes | None = None
    arrays: Arrays = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Task:
    """One home's inputs. Dask clears ``temporary_directory`` even after a crash."""

    name: str
    inputs: tuple[HomeFiles, ...]
    seed: int | None
    temporary_directory: str | None = None

    def derive_seed(self, home: Trace) -> int | None:
        """Return this home's seed, derived from the fleet's seed, its name and its readings.

        Without the readings, someone who guesses the seed and the name cannot reproduce the random
        draws, which would confirm the name or remove the noise.
        """
        if self.seed is None:
            return None
        digest = hashlib.sha256(f"{self.seed}/{self.name}/".encode())
        digest.update(home.mains[home.present].tobytes())
        return int.from_bytes(digest.digest())


@dataclass(frozen=True, repr=False)
class Job(ABC):
    """A command's settings. They are all that a home's result depends on, besides its ``Task``."""

    reading: ReadOptions

    def __post_init__(self) -> None:
        if self.reading.also or self.reading.export_file:
            raise InputError(
                "`also` and `export_file` would add one home's file to every home: "
                "put each home's files in its own directory"
            )

    @abstractmethod
    def process_home(self, home: Trace, task: Task) -> TaskOutcome: ...

    def list_plugins(self) -> list[object]:
        """Return the objects whose source code the results depend on."""
        return list(vars(self).values())

    def run_task(self, task: Task) -> TaskOutcome:
        """Run ``process_home``, and return any exception as that home's error."""
        home_files = task.inputs[0]
        try:
            with run_serially():
                return self.process_home(
                    home_files.read_trace(self.reading, task.temporary_directory), task
                )
        except (Exception, pl.exceptions.PanicException) as error:
            reason = describe_error(error)
        names_input = any(item.origin in reason for item in task.inputs)
        return TaskOutcome(
            error=" ".join((reason if names_input else f"{home_files.origin}: {reason}").split())
        )


def describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def build_row(home: Trace, summary: Mapping[str, Any]) -> Row:
    """The home's span, and the single values in a result's ``summary()``."""
    span = {"start": home.start.isoformat(), "end": home.grid.end.isoformat()}
    plain = {
        key: value.item() if isinstance(value, np.generic) else value
        for key, value in summary.items()
    }
    return span | {
        key: None if isinstance(value, float) and math.isnan(value) else value
        for key, value in plain.items()
        if isinstance(value, str | int | float | None)
    }
