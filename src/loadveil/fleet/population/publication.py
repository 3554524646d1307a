"""The files that may be published: Parquet parts of synthetic homes, and their manifest."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
import polars as pl

from loadveil import __version__
from loadveil.errors import InputError
from loadveil.fleet.execution.journal import remove_temporary_files
from loadveil.fleet.population.accounting import BUDGET_SHARES
from loadveil.fleet.population.generator import PopulationModel, Rows, SyntheticHomes
from loadveil.fleet.population.noisy_statistics import NoisyStatistics
from loadveil.fleet.population.options import POPULATION, Population
from loadveil.fleet.storage.locations import Location
from loadveil.fleet.storage.pseudonyms import MANIFEST, SYNTHETIC_PART
from loadveil.grid import Floats
from loadveil.trace import build_frame

PART_VALUES = 1_800_000
"""About how many readings a part holds."""
_IDENTIFIER_KEY = "loadveil_synthetic_release"


@dataclass(frozen=True, repr=False)
class PartRequest:
    """The homes of one part, numbered from ``first_number``."""

    model: PopulationModel
    homes: SyntheticHomes
    first_number: int
    seed: int
    identifier: str

    @property
    def file_name(self) -> str:
        return f"part-{self.first_number:08}.synthetic.parquet"

    def generate_part(self) -> tuple[bytes, Rows, Floats]:
        """Return the Parquet file, the homes' import, and each home's mean export."""
        rng = np.random.default_rng([self.seed, self.first_number])
        imports_w, exports_w = self.model.generate_readings(self.homes, rng)
        times = build_frame(self.model.period.grid, {})
        flows = {"mains": imports_w} | ({"export": exports_w} if self.model.has_export else {})
        frames = (
            times.select(
                pl.lit(f"synthetic-{self.first_number + row:08}").alias("home"),
                "time",
                *(pl.Series(name, watts[row], pl.Float64) for name, watts in flows.items()),
            )
            for row in range(len(self.homes))
        )
        metadata = {_IDENTIFIER_KEY: self.identifier}
        # In one row group, a dictionary holds each time once.
        pl.concat(frames).write_parquet(
            file := BytesIO(), compression_level=1, row_group_size=PART_VALUES, metadata=metadata
        )
        return file.getvalue(), imports_w, exports_w.mean(axis=1, dtype=np.float64)


def build_manifest(
    settings: Population, noisy: NoisyStatistics, home_count: int, identifier: str
) -> dict[str, Any]:
    return {
        "synthetic": True,
        "description": "Synthetic homes, generated from differentially private statistics. "
        "No row is a real home's reading.",
        "generator": f"Loadveil {__version__}",
        "method": POPULATION,
        "release": identifier,
        "epsilon": settings.epsilon,
        "delta": settings.delta,
        "privacy_unit": "one home with all of its readings, added or removed",
        "mechanism": "OpenDP's discrete Gaussian, with zero-concentrated composition",
        "budget_shares": dict(BUDGET_SHARES),
        "composition": "Budgets add up: each other release of the same homes spends its own.",
        "public": noisy.period.summary()
        | {
            "note": "The period, step and time zone are public, and have no privacy guarantee. "
            "They default to the input's."
        },
        "homes": home_count,
        "noisy_home_count": round(noisy.home_count),
        "units": "mains and export are mean W over the interval that starts at time",
    }


def list_own_files(directory: Location, identifiers: Collection[str]) -> list[Location]:
    """Return the directory's files, which must all be from the releases of ``identifiers``."""
    directory.reject_file("the release")
    remove_temporary_files(directory)
    files = [directory / name for name in directory.list_names() if name != ".DS_Store"]
    for file in files:
        if _read_identifier(file) not in identifiers:
            raise InputError(
                f"{file} is not from a population in the private directory's ledger, and would be "
                "shared with this one: remove it, or choose an empty directory"
            )
    return files


def _read_identifier(file: Location) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError, pl.exceptions.PolarsError):
        if file.name == MANIFEST:
            return str(json.loads(file.read())["release"])
        if SYNTHETIC_PART.fullmatch(file.name):
            return pl.read_parquet_metadata(BytesIO(file.read()))[_IDENTIFIER_KEY]
    return None
