import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loadveil.releases.spans import StateSpans


def compute_naive_levels(mains_w, states, tolerance_w):
    pieces = []
    for row, watts in enumerate(mains_w):
        mean_w = np.mean(pieces[-1]) if row and states[row] == states[row - 1] else np.nan
        if abs(watts - mean_w) <= min(tolerance_w[states[row]], 0.1 * mean_w):
            pieces[-1].append(watts)
        else:
            pieces.append([watts])
    return pieces


@given(st.integers(0, 10**6))
def test_levels_match_naive_search(seed):
    rng = np.random.default_rng(seed)
    states = np.repeat(rng.integers(2, size=8), 10).astype(np.int8)
    mains_w = 30 + 200.0 * states + rng.normal(0, 4, len(states))
    std_w = np.array([[4.0, 2.0]])
    levels_w = StateSpans.from_states(states[None]).compute_levels_w(mains_w, std_w)
    pieces = compute_naive_levels(mains_w, states, 3 * std_w[0])
    parts = np.split(levels_w, np.cumsum([len(piece) for piece in pieces])[:-1])
    for piece, part in zip(pieces, parts, strict=True):
        assert np.ptp(part) == 0
        assert part[0] in piece
        assert abs(part[0] - np.mean(piece)) <= np.abs(piece - np.mean(piece)).min() + 1e-9


def test_span_ends_when_any_appliance_changes():
    spans = StateSpans.from_states(np.array([[0, 0, 1, 1, 1], [2, 2, 2, 2, 0]], np.int8))
    assert spans.states.tolist() == [[0, 2], [1, 2], [1, 0]]
    assert spans.expand_spans(spans.starts).tolist() == [0, 0, 2, 2, 4]
