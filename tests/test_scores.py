"""The blend's scores against slow twins."""

from itertools import product

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from subspacemiss._classifiers.blend import kernel, patterns, vertex
from subspacemiss._classifiers.blend.neighbours import Neighbours
from subspacemiss._classifiers.gaussian_search import best_units
from subspacemiss._classifiers.study import Study
from subspacemiss._data.read import as_table
from subspacemiss._kernels.rows import gather
from subspacemiss._tuning.likelihood import discriminant_intercepts
from subspacemiss._tuning.sample import Sample
from subspacemiss._tuning.training import Training

GAP, SEEN, UNKNOWN = range(3)


def rows_of(states):
    """An unknown cell is an entry whose value is NaN."""
    rows = gather(states.astype(float), states == GAP)
    return rows.with_values(np.where(rows.values == UNKNOWN, np.nan, 7.0))


@pytest.mark.parametrize("sizes", [[1, 1], [3, 1, 4]])
def test_the_pattern_score_sums_over_what_an_unknown_cell_may_be(sizes):
    rates = np.random.default_rng(0).uniform(0.02, 0.98, (sum(sizes), 5))
    states = np.array(list(product([GAP, SEEN, UNKNOWN], repeat=5)))
    expected = [
        sum(
            naive.pattern_likelihoods(whole, rates, sizes, patterns._RANDOM_SHARE)
            for whole in product(*([GAP, SEEN] if s == UNKNOWN else [s] for s in row))
        )
        for row in states
    ]
    found = patterns.Patterns(rates=rates, sizes=np.array(sizes)).scores(rows_of(states))
    assert_allclose(np.diff(found), np.diff(np.log(expected)), atol=1e-12)  # Up to a constant


def test_a_pattern_unlike_any_class_is_no_evidence():
    rates = np.array([[0.999], [0.99]]).repeat(3000, axis=1)
    found = patterns.Patterns(rates=rates, sizes=np.ones(2, int))
    [(first, second)] = found.scores(rows_of(np.arange(3000)[np.newaxis] % 2))
    assert np.isfinite(first)
    assert first == pytest.approx(second)


@pytest.mark.parametrize("shrinkage", [1.0, 0.25])
def test_prototypes_are_the_rows_moved_toward_their_class(shrinkage):
    X, y, _, _ = naive.planted_classes(30, 6)
    seen, ridge, expected = ~np.isnan(X), patterns._RATE_RIDGE, []
    overall = (seen.sum(axis=0) + 0.5) / 31
    for own in (seen[y == code] for code in range(3)):
        rates = (own.sum(axis=0) + ridge * overall) / (len(own) + ridge)
        expected.append([*(own + shrinkage * (rates - own) if shrinkage < 1 else []), rates])
    found = patterns.fit_patterns(gather(X), y, 3, shrinkage)
    assert_allclose(found.rates, np.vstack(expected))
    assert_array_equal(found.sizes, list(map(len, expected)))


@pytest.mark.parametrize("shape", [(45, 8), (24, 50)], ids=["tall", "wide"])
def test_the_vertex_score_is_judged_by_regressions_that_never_saw_the_labels(shape, monkeypatch):
    X, y, _, _ = naive.planted_classes(*shape, observed=0.8)
    sample = Sample(Training.read(as_table(X), y, None), np.random.default_rng(0))
    study = Study(sample, np.full(shape[1], -1), use_unlabelled=True, ranks=True, clip=True)
    units = best_units(study)
    loadings, spreads = vertex._complete(study, units)
    monkeypatch.setattr(vertex, "_complete", lambda *_: (loadings, spreads))
    rows, p = study.rows(units), shape[1]
    standard, targets = rows.put(np.full(rows.shape, np.nan)), np.eye(3)[sample.labels.codes]
    factors = [naive.factor_posterior(x, np.zeros(p), loadings, np.ones(p))[0] for x in standard]
    # Up to a constant, these are the rows of the completed matrix.
    fills = (factors * spreads) @ (loadings / np.linalg.norm(loadings, axis=0)).T

    trials = vertex.trials(study)
    assert trials
    for trial in trials:
        ridge, expected = trial.setting["ridge"], []
        for left_out, held in sample.splits:
            others = (np.delete(array, left_out, axis=0) for array in (fills, targets))
            expected.append(naive.ridge_scores(*others, fills[held], ridge))
        shift = discriminant_intercepts(np.vstack(expected), sample.holdout.codes)
        for found in (trial.verdict.scores, study.rescore(trial, study.held_out("raw"))):
            assert_allclose(found, np.vstack(expected) + shift, atol=1e-8)
        expected = naive.ridge_scores(fills, targets, fills, ridge)
        assert_allclose(trial.refit().scores(rows), expected + shift, atol=1e-8)


def test_the_kernel_score_is_judged_by_regressions_that_never_saw_the_labels():
    X, y, X_new, _ = naive.planted_classes(50, 8)
    sample = Sample(Training.read(as_table(X), y, None), np.random.default_rng(0))
    study = Study(sample, np.full(8, -1), use_unlabelled=True, ranks=True, clip=True)
    targets = np.eye(3)[y] - np.bincount(y) / 50
    for trial in kernel.trials(study):
        final, ridge = trial.refit(), trial.setting["ridge"]
        points = final.embedding.apply(gather(np.vstack([X, X_new]))).astype(float)
        K = np.exp(-np.abs(points[:, None] - points[:50]).sum(axis=2) / final.bandwidth)
        folds = [(kept, held) for kept, (_, held) in zip(sample.kept, sample.splits, strict=True)]
        *held_out, new = (
            K[rows][:, kept]
            @ np.linalg.solve(K[kept][:, kept] + ridge * np.eye(len(kept)), targets[kept])
            for kept, rows in [*folds, (np.arange(50), np.arange(50, 100))]
        )
        shift = discriminant_intercepts(np.vstack(held_out), sample.holdout.codes)
        assert_allclose(trial.verdict.scores, np.vstack(held_out) + shift, atol=1e-4)
        assert_allclose(final.scores(gather(X_new)), new + shift, atol=1e-4)


def test_the_intercepts_put_the_boundary_midway_between_unequal_classes():
    codes = np.repeat([0, 1], [90, 10])
    scores = 0.6 * (np.eye(2)[codes] - [0.9, 0.1])
    midway = (scores[0] + scores[-1]) / 2 + discriminant_intercepts(scores, codes)
    assert midway[0] == pytest.approx(midway[1])


def neighbours(sizes, adaptation=0.0):
    rng = np.random.default_rng(0)
    return Neighbours(
        means=rng.normal(size=(sum(sizes), 9)).astype("f4"),
        variances=rng.choice([0, 0.5], (sum(sizes), 9)).astype("f4"),
        sizes=np.array(sizes),
        relative_widths=rng.uniform(0.5, 3, 9),
        bandwidth=0.3,
        adaptation=adaptation,
    )


@pytest.mark.parametrize("sizes", [[1, 1], [30, 100, 7]])
@pytest.mark.parametrize("adaptation", [0.0, 1.0])
def test_the_neighbours_score_is_a_kernel_density(sizes, adaptation):
    model = neighbours(sizes, adaptation)
    X = naive.hide(naive.low_rank(12, 9, 1, noise=0.5), np.linspace(0, 1, 12)[:, np.newaxis])
    variances = model.variances + 0.3 * model.relative_widths**adaptation
    expected = [naive.neighbour_likelihoods(x, model.means, variances, sizes) for x in X]
    constant = (~np.isnan(X)).sum(axis=1, keepdims=True) * np.log(2 * np.pi) / 2
    assert_allclose(model.scores(gather(X)) - constant, np.log(expected), atol=1e-3)


def test_the_neighbours_stay_finite_for_a_far_row_and_an_empty_class():
    scores = neighbours([5, 0, 5]).scores(gather(np.outer([0, 1e3, -1e90], np.ones(9))))
    assert np.isfinite(scores).all()
