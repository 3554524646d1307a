"""Each decoder against brute force on small models."""

from collections import Counter
from functools import reduce
from itertools import pairwise, product

import numpy as np
import pytest
from made_homes import make_home

from loadveil.appliances import Appliance
from loadveil.attacks.nilm.co import CombinatorialOptimisation
from loadveil.attacks.nilm.factorial_lattice import FactorialLattice
from loadveil.attacks.nilm.fhmm import FactorialHmm
from loadveil.attacks.nilm.model import Training, compute_true_states
from loadveil.attacks.nilm.sparse import SparseViterbi, quantise_power
from loadveil.attacks.nilm.viterbi import find_best_path
from loadveil.errors import InputError


def make_random_chains(sizes, rng, stay=0.5):
    return [
        Appliance(
            "",
            np.sort(rng.uniform(0, 300, size)),
            rng.uniform(20, 60, size),
            rng.dirichlet(np.ones(size)),
            stay * np.eye(size) + (1 - stay) * rng.dirichlet(np.ones(size), size),
        )
        for size in sizes
    ]


def make_random_home(seed=0):
    rng = np.random.default_rng(seed)
    lamp, heater = np.repeat(rng.choice([0.0, 60], 60), 5), rng.choice([0.0, 90, 400], 30)
    return make_home(
        {"lamp": lamp, "heater": np.repeat(heater, 10)}, other_w=rng.uniform(0, 90, 300)
    )


def search_all_paths(first, *moves):
    """Score every path: one axis for each reading."""
    scores = reduce(lambda so_far, move: so_far[..., None] + move, moves, first)
    return list(np.unravel_index(scores.argmax(), scores.shape))


@pytest.mark.parametrize("sizes", [(2, 3), (4, 2, 2), (3, 1, 5), (6, 4)])
@pytest.mark.parametrize("seed", range(5))
def test_fhmm_finds_best_path(sizes, seed):
    rng = np.random.default_rng(seed)
    chains, mains_w = make_random_chains(sizes, rng), rng.uniform(0, 700, 4)
    lattice = FactorialLattice(chains)
    means_w = np.sum(list(product(*(chain.levels_w for chain in chains))), axis=1)
    start, moves = (
        np.log(reduce(np.kron, [getattr(chain, part) for chain in chains]))
        for part in ("shares", "transitions")
    )
    fits = -((mains_w[:, None] - means_w) ** 2 / lattice.variances + np.log(lattice.variances)) / 2
    best = search_all_paths(start + fits[0], *(moves + fit for fit in fits[1:]))
    assert find_best_path(lattice, mains_w).tolist() == best


@pytest.mark.parametrize("sizes", [(3, 4, 2, 5, 4), (2, 1, 32, 5), (2, 3, 2, 8, 9)])
@pytest.mark.parametrize("stay", [0.0, 0.999])
@pytest.mark.parametrize("source_cost", [1, 10**6], ids=["sparse", "dense"])
def test_fhmm_scores_match_dense_matrix(sizes, stay, source_cost, monkeypatch):
    monkeypatch.setattr("loadveil.attacks.nilm.factorial_lattice._SOURCE_COST", source_cost)
    rng = np.random.default_rng(0)
    chains, mains_w = make_random_chains(sizes, rng, stay), np.repeat(rng.uniform(0, 1500, 6), 2)
    lattice = FactorialLattice(chains)
    scores = np.zeros((len(mains_w) + 1, lattice.size), np.float32)
    lattice.forward(mains_w, np.diff(mains_w, prepend=np.nan), scores)
    moves = np.log(reduce(np.kron, [chain.transitions for chain in chains]))
    for reading_w, (before, after) in zip(mains_w[1:], pairwise(scores[1:]), strict=True):
        fit = -((reading_w - lattice.means_w) ** 2 / lattice.variances + np.log(lattice.variances))
        expected = (before[:, None] + moves).max(axis=0) - before.max() + fit / 2
        np.testing.assert_allclose(after, expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_sparse_viterbi_finds_best_path(seed):
    lattice = SparseViterbi(make_random_home(seed)).search
    mains_w = np.random.default_rng(seed).uniform(0, 600, 6)
    fits = lattice.log_levels[quantise_power(mains_w, len(lattice.log_levels))]
    moves = np.full((5, lattice.size, lattice.size), -np.inf)
    steps = quantise_power(np.diff(mains_w), len(lattice.log_moves))
    moves[:, lattice.sources, lattice.targets] = lattice.log_moves[steps]
    moves = np.maximum(moves, lattice.log_jump) + fits[1:, None]
    assert lattice.decode(mains_w).tolist() == search_all_paths(lattice.log_start + fits[0], *moves)


def test_co_finds_best_combination():
    decoder, mains_w = CombinatorialOptimisation(make_random_home()), np.arange(0.0, 540, 7)

    def score(reading_w, states):
        pairs = list(zip(decoder.appliances, states, strict=True))
        remainder_w = int(reading_w - sum(item.levels_w[state] for item, state in pairs))
        prior = sum(np.log(item.shares[state]) for item, state in pairs)
        return prior + decoder.log_remainder[decoder.ticks - 1 + remainder_w]

    for reading_w, states in zip(mains_w, decoder.decode(mains_w).T, strict=True):
        best = max(score(reading_w, other) for other in product(range(2), range(3)))
        assert score(reading_w, states) == pytest.approx(best)


@pytest.mark.parametrize("bin_w", [20, 0.1])  # pairs of bins repeat, or collide in the cache
def test_published_decoder_weighs_last_two_readings(bin_w):
    home = make_random_home()
    decoder = SparseViterbi(home, Training(published=True, bin_w=bin_w))
    states = list(map(tuple, compute_true_states(home, decoder.appliances)[0].T))
    bins = np.rint(home.mains / bin_w)
    state_counts, source_counts = Counter(states), Counter(states[:-1])
    moves, emits = Counter(pairwise(states)), Counter(zip(states, bins, strict=True))

    def probability(now, t):
        arriving = max(
            emits[before, bins[t - 1]] * moves[before, now] / source_counts[before]
            for before in source_counts
        )
        return arriving * emits[now, bins[t]] / state_counts[now]

    decoded = decoder.decode(home.mains).T
    for t in range(1, len(home)):
        assert probability(tuple(decoded[t]), t) == pytest.approx(
            max(probability(now, t) for now in state_counts)
        )


def test_only_published_decoder_is_defeated_by_new_reading():
    home, mains_w = make_random_home(), np.full(5, 700.0)
    assert not SparseViterbi(home, Training(published=True)).decode(mains_w).any()
    assert (SparseViterbi(home).decode(mains_w)[1] == 2).all()


@pytest.mark.parametrize("rows", [2, 3, 8, 50])
@pytest.mark.parametrize("thread_count", [1, 3])
def test_block_size_and_threads_change_no_path(rows, thread_count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
    rng = np.random.default_rng(rows)
    lattice = FactorialLattice(make_random_chains((2, 3, 2), rng, stay=0.99))
    mains_w = np.where(rng.random(400) < 0.02, np.nan, rng.normal(450, 90, 400))
    np.testing.assert_array_equal(
        find_best_path(lattice, mains_w, rows), find_best_path(lattice, mains_w)
    )


@pytest.mark.parametrize("method", [CombinatorialOptimisation, FactorialHmm, SparseViterbi])
def test_decoding_restarts_after_gap(method):
    decoder, mains_w = method(make_random_home()), make_random_home(1).mains.copy()
    mains_w[::7] = np.nan
    parts = [decoder.decode(part) for part in np.split(mains_w, range(7, 300, 7))]
    np.testing.assert_array_equal(decoder.decode(mains_w), np.hstack(parts))


@pytest.mark.parametrize(("count", "remedy"), [(12, "`states=2`"), (70, "fewer appliances")])
def test_model_too_large_is_rejected_with_hint(count, remedy):
    watts = np.random.default_rng(0).choice([0.0, 300, 900], (count, 200))
    with pytest.raises(InputError, match=remedy):
        FactorialHmm(make_home({f"plug {n}": row for n, row in enumerate(watts)}))


def test_restored_sparse_viterbi_gives_same_states():
    decoder, mains_w = SparseViterbi(make_random_home()), make_random_home(1).mains
    restored = SparseViterbi.restore(["lamp", "heater"], decoder.serialize())
    np.testing.assert_array_equal(restored.decode(mains_w), decoder.decode(mains_w))
    damaged = decoder.serialize() | {"targets": decoder.search.targets + 99}
    with pytest.raises(InputError, match="damaged"):
        SparseViterbi.restore(["lamp", "heater"], damaged)
