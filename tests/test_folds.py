"""Properties of the splitter, and of the weights of the rows that it holds out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from subspacemiss._data.labels import Labels
from subspacemiss._tuning.folds import split, stratified_sample
from subspacemiss._tuning.holdout import Holdout

quick = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def labelled(codes, n_classes):
    return Labels(np.arange(n_classes), np.asarray(codes, np.int32))


@st.composite
def problems(draw):
    """Labels of uneven classes, some missing or empty; clusters; and the splitter's options."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, c = draw(st.integers(2, 200)), draw(st.integers(2, 5))
    groups = rng.integers(draw(st.integers(1, n)), size=n) if draw(st.booleans()) else np.arange(n)
    codes = rng.choice(c + 1, n, p=rng.dirichlet(np.ones(c + 1))) - 1
    codes = codes[groups] if draw(st.booleans()) else codes
    _, firsts, which = np.unique(groups, return_index=True, return_inverse=True)
    return labelled(codes, c), firsts[which], draw(st.integers(2, 5)), draw(st.integers(5, 300))


def splits_of(problem):
    return split(*problem, np.random.default_rng(0))


@quick
@given(problems())
def test_folds_are_disjoint_and_clusters_stay_whole(problem):
    (labels, clusters, n_folds, _), splits = problem, splits_of(problem)
    assert len(splits) <= n_folds
    left_out = [row for part in splits for row in part.left_out]
    assert len(set(left_out)) == len(left_out)
    for part in splits:
        kept = part.kept(len(clusters))
        assert sorted([*kept, *part.left_out]) == list(range(len(clusters)))
        assert not set(clusters[kept]) & set(clusters[part.left_out])
        assert set() < set(part.held) <= set(part.left_out)
        assert (labels.codes[part.held] >= 0).all()
        assert all((np.diff(rows) > 0).all() for rows in part)


@quick
@given(problems())
def test_the_only_cluster_of_a_class_is_never_held_out(problem):
    labels, clusters = problem[:2]
    owners = [set(clusters[labels.codes == code]) for code in labels.classes]
    only = set().union(*(owner for owner in owners if len(owner) == 1))
    for part in splits_of(problem):
        assert not only & set(clusters[part.left_out])


@quick
@given(problems())
def test_every_fit_sees_every_class_if_no_cluster_mixes_them(problem):
    labels, clusters, *options = problem
    labels = labels.take(clusters)
    for part in splits_of((labels, clusters, *options)):
        assert_array_equal(labels.without(part.left_out).counts > 0, labels.counts > 0)


@quick
@given(problems(), st.data())
def test_the_names_of_the_classes_play_no_part(problem, data):
    labels, *rest = problem
    names = np.array([*data.draw(st.permutations(labels.classes.tolist())), -1])
    renamed = labelled(names[labels.codes], len(labels.classes))
    np.testing.assert_equal(splits_of((renamed, *rest)), splits_of(problem))


def test_a_small_table_is_held_out_whole_in_even_folds():
    labels = labelled(np.repeat([0, 1, 2], [53, 31, 9]), 3)
    splits = splits_of((labels, np.arange(93), 5, 1000))
    counts = np.array([labels.take(part.held).counts for part in splits])
    assert_array_equal(counts.sum(axis=0), labels.counts)
    assert np.ptp(counts, axis=0).max() == np.ptp(counts.sum(axis=1)) == 1


def test_a_large_table_gives_one_fold_in_which_a_rare_class_is_seen():
    labels = labelled(np.repeat([0, 1], [20_000, 20]), 2)
    [part] = splits_of((labels, np.arange(20_020), 5, 200))
    common, rare = labels.take(part.held).counts
    assert common == pytest.approx(200, abs=5)
    assert 1 <= rare <= 20 / 5


@quick
@given(problems())
def test_weights_undo_the_sampling(problem):
    labels, clusters, _, size = problem
    rows = stratified_sample(labels, size, np.random.default_rng(0))
    codes, present = labels.codes[rows], np.flatnonzero(labels.counts)
    assert_array_equal(np.unique(codes), present)
    assert (np.diff(rows) > 0).all()
    if len(rows):
        holdout, shares = (
            Holdout.of(codes, clusters[rows], labels),
            labels.counts / labels.counts.sum(),
        )
        assert_allclose(np.bincount(codes, holdout.weights)[present] / len(rows), shares[present])
        for guess in present:
            logits = np.eye(len(shares))[np.full(len(rows), guess)]
            assert holdout.error(logits) == pytest.approx(1 - shares[guess])


def test_a_part_of_the_held_out_rows_has_not_counted_the_others():
    labels = labelled([0, 0, 0, 0, 1, 1, 1], 2)
    holdout = Holdout.of(np.array([0, 0, 1, 1]), np.array([0, 1, 4, 5]), labels)
    part = holdout.take(np.array([0, 1, 3]))
    assert (part.clusters.tolist(), part.class_counts.tolist()) == ([0, 1, 5], [4, 2])
    assert_array_equal(part.weights, holdout.weights[[0, 1, 3]])
