"""The attack protocol."""

from collections.abc import Container, Mapping
from typing import Protocol, runtime_checkable

from loadveil.errors import InputError
from loadveil.evaluation.findings import Finding
from loadveil.trace import Trace

type AttackResults = Mapping[str, Finding | list[Finding]]


@runtime_checkable
class Attack(Protocol):
    def run(self, raw: Trace, protected: Trace | None) -> AttackResults:
        """Score the attack on ``raw`` and, if it is given, on ``protected``.

        Each key becomes a key of the audit's summary, and a column of a fleet's table. With too
        little data, return ``Finding.from_missing_data``. ``protected`` may have any grid.
        """


def run_attack(
    attack: Attack, raw: Trace, protected: Trace | None, used_keys: Container[str]
) -> AttackResults:
    """Run ``attack``, and check that it returned findings under none of ``used_keys``."""
    results = attack.run(raw, protected)
    if isinstance(results, Mapping) and all(
        isinstance(key, str)
        and key not in used_keys
        and all(isinstance(item, Finding) for item in list_findings(result))
        for key, result in results.items()
    ):
        return results
    raise InputError(f"{type(attack).__name__} must return a dict of findings with new keys")


def list_findings(result: Finding | list[Finding]) -> list[Finding]:
    return result if isinstance(result, list) else [result]
