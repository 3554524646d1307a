import numpy as np
import pytest

from loadveil.fleet.population.fidelity import LoadSummary, compare_loads


def summarise_readings(period, readings_w):
    summary = LoadSummary(period)
    for row in readings_w.astype(np.float32):
        summary.add_home(row, 0.0)
    return summary


def test_summary_matches_direct_computation(period):
    watts = np.random.default_rng(0).lognormal(6, 0.5, (25, len(period.grid))).cumsum(axis=1) % 3000
    summary, at_seven = summarise_readings(period, watts), watts[:, period.slots == 7]
    assert summary.mean_day_w[7] == pytest.approx(at_seven.mean())
    assert summary.high_day_w[7] == pytest.approx(np.quantile(at_seven, 0.95), rel=0.03)
    expected = [watts[first : first + 10].mean(axis=0).max() for first in (0, 10)]
    assert summary.group_peaks_w[10] == pytest.approx(expected)
    lagged = np.mean([np.corrcoef(row[1:], row[:-1])[0, 1] for row in watts])
    assert summary.autocorrelation[0] == pytest.approx(lagged, abs=0.01)


def test_scaled_fleet_has_errors_of_size_but_not_of_timing(period):
    watts = np.random.default_rng(0).lognormal(6, 0.5, (20, len(period.grid)))
    figures = compare_loads(*(summarise_readings(period, scale * watts) for scale in (1, 1.2)))
    values = {name: figure.value for name, figure in figures.items()}
    timing = [values.pop(name) for name in ("peak_time", "autocorrelation", "feeder_correlation")]
    assert timing == pytest.approx([0, 0, 1], abs=1e-4)
    assert values == pytest.approx(dict.fromkeys(values, 0.2), abs=0.01)
    assert "peak_of_100" not in values
