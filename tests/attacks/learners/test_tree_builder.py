"""The compiled tree builder and predictor, against naive reference implementations."""

import numpy as np
import pytest

from loadveil.attacks.learners.tree_builder import BinnedDataset, TreeShape, compute_bin_edges
from loadveil.attacks.learners.trees import TreeEnsemble, transpose_features


def make_edge_case_features(rng, rows):
    """Smooth, few-valued, mostly zero, constant, and with gaps."""
    columns = [
        rng.normal(size=rows),
        rng.integers(4, size=rows),
        rng.exponential(size=rows) * (rng.random(rows) < 0.2),
        np.full(rows, 7.0),
        np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows)),
    ]
    return np.column_stack(columns).astype(np.float32)


def compute_naive_values(features, edges, gradients, weights, shape):
    """Try every split of every leaf, and take the best, until the tree is full."""

    def score(rows):
        return gradients[rows].sum() ** 2 / (weights[rows].sum() + shape.penalty)

    leaves = [np.ones(len(features), dtype=bool)]
    while len(leaves) < shape.leaves:
        options = []
        for index, rows in enumerate(leaves):
            for column, edge in np.ndindex(edges.shape):
                above = features[:, column] > edges[column, edge]
                sides = rows & ~above, rows & above
                if min(weights[side].sum() for side in sides) >= shape.min_weight:
                    options.append((sum(map(score, sides)) - score(rows), index, sides))
        gain, index, sides = max(options, key=lambda option: option[0], default=(0, 0, ()))
        if gain <= 0:
            break
        leaves[index : index + 1] = sides
    return sum(
        rows * gradients[rows].sum() / (weights[rows].sum() + shape.penalty) for rows in leaves
    )


@pytest.mark.parametrize("seed", range(6))
def test_tree_takes_best_split_each_time(seed):
    rng = np.random.default_rng(seed)
    features, shape = (
        make_edge_case_features(rng, 150),
        TreeShape(2 + 3 * seed, 1.0 + seed, seed % 2),
    )
    gradients = rng.normal(size=120) + features[:120, 0] * np.isnan(features[:120, 4])
    weights, table = rng.uniform(0.1, 1, 120), transpose_features(features)
    dataset = BinnedDataset.from_table(table, 120, compute_bin_edges(table[:, :120], 8))
    tree, leaf = dataset.build_tree(np.arange(5), gradients, weights, shape)
    expected = compute_naive_values(features[:120], dataset.edges, gradients, weights, shape)
    assert tree.values[leaf[:120]] == pytest.approx(expected, abs=1e-4)
    assert TreeEnsemble.from_list(0.0, [tree]).predict(features) == pytest.approx(tree.values[leaf])


def test_tree_on_some_rows_ignores_others():
    rng, shape = np.random.default_rng(0), TreeShape(6, 2.0, 1)
    features, rows = make_edge_case_features(rng, 150), np.flatnonzero(rng.random(120) < 0.5)
    gradients, weights = rng.normal(size=len(rows)), rng.uniform(0.1, 1, len(rows))
    table = transpose_features(features)
    dataset = BinnedDataset.from_table(table, 120, compute_bin_edges(table, 8))
    tree, leaf = dataset.build_tree(np.arange(5), gradients, weights, shape, rows)
    expected = compute_naive_values(features[rows], dataset.edges, gradients, weights, shape)
    assert tree.values[leaf[rows]] == pytest.approx(expected, abs=1e-4)


def test_trees_add_up_as_if_each_row_went_down_each_tree():
    rng = np.random.default_rng(0)
    features = make_edge_case_features(rng, 2500)  # more than two blocks of rows
    dataset = BinnedDataset.from_table(
        table := transpose_features(features), 300, compute_bin_edges(table, 16)
    )
    trees = [
        dataset.build_tree(columns, rng.normal(size=300), np.ones(300), TreeShape(9, 40, 0))[0]
        for columns in (np.array([0, 4]), np.array([1, 2]), np.array([3]))
    ]

    def value(tree, row):
        leaf = 0
        for child, (parent, column, threshold) in enumerate(zip(*tree[:3], strict=True), 1):
            leaf = child if leaf == parent and row[column] > threshold else leaf
        return tree.values[leaf]

    expected = [5 + sum(float(value(tree, row)) for tree in trees) for row in features]
    assert TreeEnsemble.from_list(5.0, trees).predict(features) == pytest.approx(expected)
    assert set(trees[0].columns[trees[0].parents >= 0]) <= {0, 4}


def test_bins_are_even_and_keep_gaps_and_rare_values_apart():
    table = transpose_features(make_edge_case_features(np.random.default_rng(0), 900))
    dataset = BinnedDataset.from_table(table, 900, compute_bin_edges(table, 10))
    assert np.array_equal(dataset.bins.T, (table[:, :, None] > dataset.edges[:, None]).sum(axis=2))
    smooth, few, mostly_zero, constant, gappy = dataset.bins.T
    assert np.bincount(smooth).tolist() == [0] + [100] * 9
    assert np.array_equal(few, table[1] + 1)
    assert np.array_equal(mostly_zero == 1, table[2] == 0)
    assert np.ptp(np.bincount(mostly_zero)[2:]) <= 1
    assert set(constant) == {1}
    assert np.array_equal(gappy == 0, np.isnan(table[4]))
