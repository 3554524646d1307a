"""A private record of every measurement, so that a resumed run spends no further budget."""

import secrets
from dataclasses import dataclass
from typing import Any

from loadveil import __version__, store
from loadveil.errors import InputError
from loadveil.fleet.population.accounting import BUDGET_SHARES, PrivacyBudget
from loadveil.fleet.population.noisy_statistics import NoisyStatistics
from loadveil.fleet.population.options import Population
from loadveil.fleet.population.private_statistics import FeatureStore, measure_statistics
from loadveil.fleet.storage.locations import Location

LEDGER_DIRECTORY = "ledger"
_KIND = "population measurement"


@dataclass(frozen=True)
class Measurement:
    """``identifier`` and ``generator_seed`` are random, and independent of the data and noise."""

    statistics: NoisyStatistics
    identifier: str
    generator_seed: int
    is_reused: bool


class PrivacyLedger:
    """One file for each measurement, refused ones included."""

    def __init__(self, private_directory: Location) -> None:
        self.directory = private_directory / LEDGER_DIRECTORY
        names = (name for name in self.directory.list_names() if not name.startswith("."))
        self.entries = {name: self._load_entry(name) for name in names}

    def obtain_measurement(self, features: FeatureStore, settings: Population) -> Measurement:
        """Reuse the latest measurement with the same budget and period, or make and record one.

        Only public settings decide between the two. If a changed input caused a new measurement,
        two releases would reveal with certainty whether a home was added between them.
        """
        key = {"budget": [settings.epsilon, settings.delta], "period": features.period.summary()}
        origin = {
            "input": features.get_digest(),
            "mechanism": [__version__, dict(BUDGET_SHARES)],
        }
        identifier = None if settings.remeasure else self._find_latest(key)
        is_reused = identifier is not None
        if identifier is None:
            identifier = self._record_measurement(features, settings, key, origin)
        elif (earlier := self.entries[identifier][0]["origin"]) != origin:
            changed = "the readings" if earlier["input"] != origin["input"] else "Loadveil"
            raise InputError(
                f"{changed} changed since the measurement in {self.directory / identifier}: "
                f"give `remeasure` to spend a further epsilon of {settings.epsilon:g}"
            )
        fields, sums = self.entries[identifier]
        noisy = NoisyStatistics(features.period, fields["noise_scale"], sums, fields["bounds_w"])
        return Measurement(noisy, identifier, fields["generator_seed"], is_reused)

    def sum_spent(self, parameter: str) -> float:
        """Return the total ``epsilon`` or ``delta``, by basic composition."""
        return float(sum(fields[parameter] for fields, _ in self.entries.values()))

    def _find_latest(self, key: dict[str, Any]) -> str | None:
        matches = (name for name, (fields, _) in self.entries.items() if fields["key"] == key)
        return max(matches, key=lambda name: self.entries[name][0]["sequence"], default=None)

    def _record_measurement(
        self,
        features: FeatureStore,
        settings: Population,
        key: dict[str, Any],
        origin: dict[str, Any],
    ) -> str:
        noisy = measure_statistics(
            features, budget := PrivacyBudget(settings.epsilon, settings.delta)
        )
        fields = {
            "key": key,
            "origin": origin,
            "sequence": len(self.entries),
            "epsilon": budget.compute_spent_epsilon(),
            "delta": budget.delta,
            "noise_scale": noisy.noise_scale,
            "bounds_w": noisy.bounds_w,
            "generator_seed": secrets.randbits(128),
        }
        with (self.directory / (identifier := secrets.token_hex(8))).open_for_writing() as path:
            store.save_arrays(path, _KIND, fields, noisy.sums)
        self.entries[identifier] = fields, noisy.sums
        return identifier

    def _load_entry(self, name: str) -> tuple[dict[str, Any], store.Arrays]:
        with (self.directory / name).open_for_reading() as path:
            return store.load_arrays(path, _KIND)
