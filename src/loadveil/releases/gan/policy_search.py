"""A black-box search for the modulation policy that takes every adversary's F1 below noise's.

Each pattern is first applied to all readings, which measures its effect on each class. Coordinate
descent then combines the patterns. That assumes additive effects, but a disaggregator also reads
neighbouring classes: so each combination is measured, and the descent is repeated on the corrected
table. Blocks of time are nearly independent, so one query tests a combination in each of them.
"""

import math
from dataclasses import dataclass

import numpy as np

from loadveil.grid import Floats, Ints
from loadveil.progress import track_progress
from loadveil.releases.gan.adversaries import F1_MARGINS, Adversaries
from loadveil.releases.gan.modulation import PATTERNS, Modulator, Policy, create_identity_policy
from loadveil.releases.gan.probe import Probe
from loadveil.releases.noise import add_noise
from loadveil.releases.obfuscation_plan import DecoyPlan
from loadveil.trace import Watts

_ROUND_COUNT = 12
_FULL_ROUND_COUNT = 2  # later rounds vary by block, and query only the dominant adversaries
_MIN_QUERY_WEIGHT = 0.25  # of the dominant weight
_RESTART_PERIOD = 3
_RESTART_CANDIDATES = 5
_DESCENT_PASSES = 2
_TEMPERATURE = 0.03  # of F1: the scale of the soft maximum
_ENERGY_ERROR_WEIGHT = 200.0  # an error of 1% costs as much as 0.02 of F1
_MODULATED_SHARE_WEIGHT = 0.01  # between equal patterns, this keeps the generator's output


@dataclass(frozen=True)
class Objective:
    """The cost of a vector of totals, which is additive over classes of readings.

    The vector is ``Probe.measure_changes`` followed by the flattened ``Probe.count_positives``.
    ``positives`` is by appliance, and ``noise_f1`` by adversary.
    """

    positives: Floats
    noise_f1: Floats | float = 0.0

    def get_counts(self, totals: Floats) -> Floats:
        """Return a view of ``totals`` as ``[..., adversary, appliance, 2]``."""
        return totals[..., 2:].reshape(*totals.shape[:-1], -1, len(self.positives), 2)

    def compute_f1(self, totals: Floats) -> Floats:
        """Return each adversary's mean F1 over the appliances."""
        counts = self.get_counts(totals)
        f1: Floats = (2 * counts[..., 0] / (counts[..., 1] + self.positives)).mean(axis=-1)
        return f1

    def compute_weights(self, totals: Floats) -> Floats:
        """Return each adversary's term in the soft maximum of F1 above noise's."""
        return np.exp((self.compute_f1(totals) - self.noise_f1) / _TEMPERATURE)

    def compute_cost(self, totals: Floats) -> Floats:
        cost: Floats = (
            _TEMPERATURE * np.log(self.compute_weights(totals).sum(axis=-1))
            + _ENERGY_ERROR_WEIGHT * totals[..., 0] ** 2
            + _MODULATED_SHARE_WEIGHT * totals[..., 1]
        )
        return cost


def search_policies(
    plan: DecoyPlan, modulator: Modulator, adversaries: Adversaries, rng: np.random.Generator
) -> tuple[Policy, Policy]:
    """Return the best measured policy by block, and one that all blocks share, for other traces.

    Both are the identity if no hidden appliance is detected.
    """
    shared, probe = create_identity_policy(len(plan.kept)), Probe(plan, modulator, adversaries)
    if not len(probe.positives):
        return shared, shared
    search = _PolicySearch(probe, adversaries, shared.shape, rng)
    for index in track_progress(range(_ROUND_COUNT), "Refining the policy"):
        is_full = index < _FULL_ROUND_COUNT
        is_restart = not is_full and index % _RESTART_PERIOD == 0
        choices = search.propose_choices(is_shared=is_full, is_restart=is_restart)
        search.evaluate_choices(choices, queries_all=is_full)
    by_block = search.build_policy(search.best)
    shared.fill(search.uniform)
    shared.put(probe.classes, search.propose_choices(is_shared=True), mode="wrap")
    return by_block, shared


class _PolicySearch:
    """``best`` is a pattern for each probed class, and ``uniform`` the best one for all of them."""

    def __init__(
        self,
        probe: Probe,
        adversaries: Adversaries,
        shape: tuple[int, ...],
        rng: np.random.Generator,
    ) -> None:
        self._probe, self._rng, self._adversaries = probe, rng, np.arange(len(adversaries))
        self._indices = np.arange(len(probe.classes))
        self._blocks = probe.classes // math.prod(shape)
        self._shape = (int(self._blocks.max()) + 1, *shape)
        self.uniform = 0
        modulator = probe.modulator
        noise = self._measure_totals(add_noise(modulator.true_w, modulator.threshold_pct, rng))
        noise_f1 = Objective(probe.positives).compute_f1(noise.sum(axis=0))
        margins = [F1_MARGINS.get(name, 0.0) for name in adversaries]
        self._objective = Objective(probe.positives, noise_f1 - margins)
        patterns = track_progress(range(len(PATTERNS)), "Measuring the patterns")
        self._table = np.stack([self._measure_totals(self._apply_choices(i)) for i in patterns], 1)
        self.uniform = int(self._objective.compute_cost(self._table.sum(axis=0)).argmin())
        self.best: Ints = np.full(len(self._table), self.uniform)

    def build_policy(self, choices: Ints | int) -> Policy:
        """A class that the probed readings lack gets ``uniform``."""
        policy = np.full(self._shape, self.uniform, np.uint8)
        policy.flat[self._probe.classes] = choices
        return policy

    def propose_choices(self, is_shared: bool, is_restart: bool = False) -> Ints:
        """Descend from ``best``. With ``is_shared``, a class has one pattern in all blocks."""
        keys = self._probe.classes % math.prod(self._shape[int(is_shared) :])
        keys, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        table = _sum_groups(self._table, groups)
        choices = descend_coordinates(table, self.best[firsts], self._objective, self._rng)
        if is_restart:
            _restart_rows(table, choices, keys // self._shape[-1], self._objective, self._rng)
        return choices[groups]

    def evaluate_choices(self, choices: Ints, queries_all: bool) -> None:
        """Measure ``choices``, and adopt them in the blocks where that lowers the cost."""
        objective, table, indices = self._objective, self._table, self._indices
        incumbent, totals = table[indices, self.best], table[indices, choices]
        weights = objective.compute_weights(incumbent.sum(axis=0))
        queried = self._adversaries[queries_all | (weights >= _MIN_QUERY_WEIGHT * weights.max())]
        counts = self._probe.count_positives(self._apply_choices(choices), queried.tolist())
        objective.get_counts(totals)[:, queried] = counts
        options = _sum_groups(np.stack([incumbent, totals], axis=1), self._blocks)
        cheaper = objective.compute_cost(options.sum(axis=0)).argmin()
        adopted = descend_coordinates(options, np.full(len(options), cheaper), objective, self._rng)
        is_adopted = adopted[self._blocks] == 1
        self.best = np.where(is_adopted, choices, self.best)
        table[indices, choices] = totals
        table[indices, self.best] = np.where(is_adopted[:, None], totals, incumbent)

    def _apply_choices(self, choices: Ints | int) -> Watts:
        return self._probe.modulator.apply_policy(self.build_policy(choices))

    def _measure_totals(self, mains_w: Watts) -> Floats:
        counts = self._probe.count_positives(mains_w, self._adversaries.tolist())
        return np.hstack([self._probe.measure_changes(mains_w), counts.reshape(len(counts), -1)])


def descend_coordinates(
    table: Floats, choices: Ints, objective: Objective, rng: np.random.Generator
) -> Ints:
    """Give each class in turn its cheapest pattern. ``table`` is ``[class, pattern, total]``."""
    choices = choices.copy()
    totals = table[np.arange(len(table)), choices].sum(axis=0)
    for _ in range(_DESCENT_PASSES):
        for index in rng.permutation(len(table)):
            candidates = totals - table[index, choices[index]] + table[index]
            choices[index] = objective.compute_cost(candidates).argmin()
            totals = candidates[choices[index]]
    return choices


def _restart_rows(
    table: Floats, choices: Ints, rows: Ints, objective: Objective, rng: np.random.Generator
) -> None:
    """Set a random half of the policy's rows to one good pattern each, in ``choices``.

    A row covers an appliance's whole cycle, so this finds the effects that need a uniform context.
    """
    chosen = _sum_groups(table[np.arange(len(table)), choices], rows)
    totals, candidates = chosen.sum(axis=0), _sum_groups(table, rows)
    for row in np.unique(rows):
        if rng.random() < 0.5:
            totals -= chosen[row]
            costs = objective.compute_cost(totals + candidates[row])
            choices[rows == row] = pattern = rng.choice(np.argsort(costs)[:_RESTART_CANDIDATES])
            totals += candidates[row, pattern]


def _sum_groups(values: Floats, groups: Ints) -> Floats:
    sums = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums
