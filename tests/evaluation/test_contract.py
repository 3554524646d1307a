"""The contract that every attack in the registry keeps."""

import json

import numpy as np
import pytest

from loadveil import Trace, simulate_home
from loadveil.evaluation.findings import Finding
from loadveil.evaluation.protocol import Attack
from loadveil.evaluation.registry import ATTACKS

pytestmark = pytest.mark.parametrize("name", ATTACKS)


@pytest.fixture(scope="module")
def home():
    return simulate_home(35, 900, seed=1)


def run_attack(name, raw, protected):
    attack = ATTACKS[name]()
    assert isinstance(attack, Attack)
    results = attack.run(raw, protected).values()
    findings = [one for item in results for one in (item if isinstance(item, list) else [item])]
    assert all(isinstance(finding, Finding) for finding in findings)
    return findings


def test_identity_is_exposed(name, home):
    assert run_attack(name, home, home.unlabelled())[0].verdict == "exposed"


def test_constant_meter_is_not_exposed(name, home):
    findings = run_attack(name, home, Trace(home.grid, np.full(len(home), 400.0)))
    assert findings[0].verdict == "little recovered"


def test_short_trace_needs_more_data(name, home):
    findings = run_attack(name, home[:8], home[:8].unlabelled())
    assert {finding.verdict for finding in findings} == {"needs more data"}


def test_result_is_repeatable_plain_data_on_any_grid(name, home):
    meter = home.unlabelled().resample(1800)
    first, second = (
        json.dumps([finding.summary() for finding in run_attack(name, home[:1400], meter)])
        for _ in range(2)
    )
    assert first == second


def test_raw_trace_alone_has_no_protected_score(name, home):
    assert all(finding.protected is None for finding in run_attack(name, home[:1400], None))
