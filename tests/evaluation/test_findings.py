import pytest

from loadveil.evaluation.findings import Finding
from loadveil.metrics.intervals import Estimate


@pytest.mark.parametrize(
    ("raw", "protected", "verdict"),
    [
        ((0.9, 0.85, 0.95), (0.85, 0.8, 0.9), "exposed"),
        ((0.9, 0.85, 0.95), (0.7, 0.65, 0.75), "reduced"),
        ((0.9, 0.85, 0.95), (0.52, 0.5, 0.54), "little recovered"),
        ((0.9, 0.85, 0.95), (0.5, 0.2, 0.8), "reduced"),
        ((0.9, 0.85, 0.95), (0.5,), "reduced"),
        ((0.55, 0.45, 0.65), (0.1, 0.0, 0.2), "inconclusive"),
    ],
)
def test_only_sure_gain_over_routine_counts(raw, protected, verdict):
    finding = Finding("a", "b", Estimate(*raw), Estimate(*protected), Estimate(0.5, 0.45, 0.55))
    assert finding.verdict == finding.summary()["verdict"] == verdict


def test_finding_without_data_says_what_it_needs():
    finding = Finding.from_missing_data("timing leak", "share", "14 days")
    assert (finding.verdict, repr(finding)) == ("needs more data", "timing leak: needs 14 days")
