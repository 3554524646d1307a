"""Blahut-Arimoto: the policy that minimises cost + price x I(action; stored energy) in a slot."""

import numpy as np

from loadveil.battery.veil.actions import compute_minimum
from loadveil.battery.veil.rows import Float32s, Row, load_row, store_row, sum_row
from loadveil.compiling import subroutine

# The rounds stop short of convergence. The remaining randomness costs less than a higher price.
_ROUNDS = 8
_MIN_PROBABILITY = 1e-4  # keeps every action possible, whatever the belief


@subroutine(forceinline=True)
def _compute_decay(x: Row) -> Row:
    """Return exp(-x) for x >= 0, floored near 1e-13. The C library's exp is not vectorised."""
    y = np.fmin(x, 30) * (-1 / 64)
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))
    for _ in range(6):
        y *= y
    return y


@subroutine
def compute_weights(weights: Float32s, costs: Float32s, price: float) -> None:
    """Fill ``weights`` with exp(-advantage / price), by action and cell."""
    least = compute_minimum(costs, len(weights))
    for a in range(len(weights)):
        store_row(weights, a, _compute_decay((load_row(costs, a) - least) * (1 / price)))


@subroutine(forceinline=True, fastmath=True)
def _mix_rows(weights: Float32s, marginal: Float32s) -> Row:
    total = marginal[0] * load_row(weights, 0)
    for a in range(1, len(marginal)):
        total += marginal[a] * load_row(weights, a)
    return total


@subroutine(fastmath=True)
def solve_policy(weights: Float32s, marginal: Float32s, belief: Float32s) -> None:
    """Turn ``weights`` into P(action | cell), and ``marginal`` into the P(action) it assumes."""
    count = len(weights)
    for a in range(count):
        marginal[a] = 1 / count
    for step in range(_ROUNDS):
        ratio, total = load_row(belief, 0) / _mix_rows(weights, marginal), np.float32(0)
        for a in range(count):
            gain = sum_row(ratio * load_row(weights, a))
            # Squaring the update halves the rounds needed (Matz and Duhamel 2004).
            marginal[a] *= gain * gain if 0 < step < _ROUNDS - 1 else gain
            total += marginal[a]
        scale = np.float32((1 - _MIN_PROBABILITY * count) / total)
        for a in range(count):
            marginal[a] = np.float32(_MIN_PROBABILITY) + scale * marginal[a]
    ratio = 1 / _mix_rows(weights, marginal)
    for a in range(count):
        store_row(weights, a, load_row(weights, a) * ratio * marginal[a])
