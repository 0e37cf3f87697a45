"""The boosted trees against a slow search for each split, and on planted rules."""

from itertools import product

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import subspacemiss as sm
from subspacemiss._kernels.launch import threads
from subspacemiss._kernels.rows import Rows, gather
from subspacemiss._kernels.trees import GAP, UNKNOWN
from subspacemiss._trees.bins import Bins
from subspacemiss._trees.boosting import Booster, Forest, Settings

LEVELS = np.array([-1, -1, 4])


def table(n=300, c=2):
    rng = np.random.default_rng(c)
    X = np.c_[rng.normal(size=(n, 2)), rng.integers(4, size=n)]
    y = ((X[:, 0] > 0.3) + (X[:, 2] == 1) + (X[:, 1] > 1) + (rng.random(n) < 0.1)) % c
    rows = gather(naive.hide(X, 0.85))
    bins = Bins.of(rows, np.arange(3), LEVELS, 12)
    return bins, bins.apply(rows), np.eye(c)[y][:, 1:] if c == 2 else np.eye(c)[y]


def booster(bins, cells, targets, left_out, depth=3):
    settings, start = Settings(depth, 0.5, 2.0, 3, 0.0), np.zeros(targets.shape[1])
    return Booster(bins, cells, targets, start, left_out, settings, np.random.default_rng(0))


def slow_tree(bins, cells, gradients, hessians, depth):
    """Each row's leaf, after trying every question at every level."""

    def gain(leaves):
        nodes = (leaves == leaf for leaf in np.unique(leaves))
        return sum((gradients[i].sum(0) ** 2 / (hessians[i].sum(0) + 2)).sum() for i in nodes)

    leaves = np.zeros(cells.shape[1], int)
    for _ in range(depth):
        answers = [
            ((column <= b) if ordered else (column == b)) | ((column == GAP) & gap)
            for column, size, ordered in zip(cells, bins.sizes, bins.is_ordered, strict=True)
            for b, gap in product(range(size), (False, True))
        ]
        leaves = max((2 * leaves + answer for answer in answers), key=gain)
    return leaves


@pytest.mark.parametrize(("c", "depth"), [(2, 1), (2, 5), (3, 3)])
def test_each_round_is_the_best_newton_step(c, depth):
    bins, cells, targets = table(c=c)
    fitted, logits = (np.arange(300) >= 50)[:, None], np.zeros(targets.shape)
    grown = booster(bins, cells, targets, [np.arange(50)], depth)
    for _ in range(3):
        p = expit(logits) if c == 2 else softmax(logits, axis=1)
        gradients, hessians = fitted * (targets - p), fitted * p * (1 - p)
        leaves = slow_tree(bins, cells, gradients, hessians, depth)
        for node in (leaves == leaf for leaf in np.unique(leaves)):
            logits[node] += 0.5 * gradients[node].sum(0) / (hessians[node].sum(0) + 2)
        grown.grow(1)
        assert_allclose(grown.logits[0, 50:], logits[50:], atol=1e-4)
    assert_allclose(grown.forests(3)[0].outputs(cells), grown.logits[0], atol=1e-5)


def test_an_unknown_cell_gives_the_mean_of_the_training_rows_that_agree_on_the_rest():
    bins, cells, targets = table()
    grown = booster(bins, cells, targets, [np.arange(0)])
    grown.grow(1)
    (tree,) = grown.forests(1)
    outputs, unknown = tree.outputs(cells)[:, 0], cells.copy()
    column = tree.columns[0, 0]
    unknown[column] = UNKNOWN
    others = [
        ((cells[j] >= low) & (cells[j] <= high)) | ((cells[j] == GAP) & bool(gap))
        for j, (low, high, gap) in zip(tree.columns[0], tree.tests[0], strict=True)
        if j != column
    ]
    keys = np.dot(2 ** np.arange(len(others)), others)
    expected = [outputs[keys == key].mean() for key in keys]
    assert_allclose(tree.outputs(unknown)[:, 0], expected, atol=1e-6)


def test_members_grow_the_same_on_any_number_of_threads_and_average():
    bins, cells, targets = table(3000)
    found = []
    for workers in (1, 2):
        with threads(workers):
            grown = booster(bins, cells, targets, [np.arange(500), np.arange(500, 1000)])
            grown.grow(10)
            found.append(Forest.mean(grown.forests(1)).outputs(cells))
    assert_array_equal(*found)
    assert_allclose(found[0], grown.logits.mean(axis=0), atol=1e-5)


def test_bins_keep_order_and_spend_little_on_a_common_value():
    rng = np.random.default_rng(0)
    amounts = np.where(rng.random(2000) < 0.9, 0, rng.lognormal(size=2000))
    X = np.c_[np.sort(rng.normal(size=2000)), np.sort(amounts), np.arange(2000) % 5]
    bins = Bins.of(gather(X), np.arange(3), LEVELS, 20)
    cells = bins.apply(gather(X)).astype(int)
    assert (np.diff(cells[:2]) >= 0).all()
    assert np.ptp(np.bincount(cells[0])) < 15
    assert bins.sizes[1] > 12
    assert_array_equal(cells[2, :5], [0, 1, 2, 3, UNKNOWN])
    # Training had no gap, so a gap is as good as unknown.
    odd = Rows(np.array([0, 2]), np.array([0, 1], np.int32), np.array([1e9, np.nan]), 3)
    assert_array_equal(bins.apply(odd)[:, 0], [bins.sizes[0] - 1, UNKNOWN, UNKNOWN])


def test_fit_finds_a_rule_of_thresholds_among_noise():
    X = np.random.default_rng(0).normal(size=(4000, 15))
    y = (X[:, 0] > 0.5) ^ (X[:, 1] > -0.3) & (X[:, 2] < 1)
    model = sm.fit(X[:2000], y[:2000])
    assert max(model.weights, key=model.weights.get) == "trees"
    assert naive.accuracy(model, X[2000:], y[2000:]) > 0.96


def test_trees_learn_from_rows_beyond_the_sample(small_sample):
    X = np.random.default_rng(0).uniform(size=(9000, 6))
    y = (np.sin(12 * X[:, :4]).sum(axis=1) > 0).astype(int)
    many, few = (sm.fit(X[:n], y[:n]) for n in (7000, small_sample))
    assert naive.accuracy(many, X[7000:], y[7000:]) > naive.accuracy(few, X[7000:], y[7000:]) + 0.05
