"""What every classifier must do."""

import pickle

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm

each_fit = pytest.mark.parametrize("fit", naive.FITS)
each_probabilistic_fit = pytest.mark.parametrize("fit", naive.PROBABILISTIC_FITS)
X, y, X_new, y_new = naive.planted_classes()


@each_fit
def test_finds_planted_classes_also_when_rows_are_sorted(fit):
    order = np.argsort(y)
    assert naive.accuracy(fit(X, y), X_new, y_new) > 0.94
    assert naive.accuracy(fit(X[order], y[order]), X_new, y_new) > 0.94


@each_fit
def test_a_row_alone_or_in_a_batch(fit):
    model = fit(X, y)
    alone = np.vstack([naive.outputs(model, row[np.newaxis]) for row in X_new[:20]])
    assert_allclose(alone, naive.outputs(model, X_new)[:20], rtol=1e-10)


@each_fit
def test_same_call_same_result_and_no_global_state(fit):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first = naive.outputs(fit(X, y), X_new)
    assert_array_equal(naive.outputs(fit(X, y), X_new), first)
    assert_allclose(naive.outputs(fit(X, y, workers=1), X_new), first, atol=1e-6)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@each_fit
def test_results_pickle_and_print_briefly(fit):
    model = fit(X, y)
    expected = naive.outputs(model, X_new)
    assert_array_equal(naive.outputs(pickle.loads(pickle.dumps(model)), X_new), expected)
    assert len(repr(model)) < 250
    assert {"loss", "error"} < set(model.validation)
    assert len({len(column) for column in model.validation.values()}) == 1


@each_fit
def test_empty_rows_are_ignored_and_get_the_prior(fit):
    kept = (y != 0) | (np.arange(len(y)) % 2 == 0)
    blanks = np.full((80, X.shape[1]), np.nan)
    model = fit(np.vstack([blanks, X[kept]]), np.r_[np.zeros(80, int), y[kept]])
    assert_allclose(
        naive.outputs(model, X_new), naive.outputs(fit(X[kept], y[kept]), X_new), atol=1e-6
    )
    counts = np.bincount(y[kept])
    assert counts[sm.predict(model, blanks[:1])] == counts.max()
    if fit is not sm.fit_rnsc:
        assert_allclose(sm.predict_proba(model, blanks[:1])[0], counts / counts.sum())


@each_fit
def test_a_class_with_only_empty_rows_is_never_predicted(fit):
    model = fit(np.where(y[:, None] == 0, np.nan, X), y)
    assert set(sm.predict(model, X_new)) == {1, 2}


@each_fit
def test_a_column_empty_everywhere_is_ignored(fit):
    blind = np.where(np.arange(X.shape[1]) == 4, np.nan, X)
    model, wild, gap = fit(blind, y), X_new.copy(), X_new.copy()
    wild[:, 4], gap[:, 4] = 1e3, np.nan
    assert np.mean(sm.predict(model, wild) == sm.predict(model, gap)) > 0.98


@each_fit
@pytest.mark.parametrize("offset", [0, 30])
def test_columns_empty_in_one_class_do_not_decide_it(fit, offset):
    full, labels, rows, truth = naive.planted_classes(observed=0.9)
    full[:, :3] += offset
    rows[:, :3] += offset
    full[labels == 1, :3] = np.nan
    predicted = sm.predict(fit(full, labels), rows)
    assert min(np.mean(predicted[truth == c] == c) for c in range(3)) > 0.85


@each_fit
@pytest.mark.parametrize("entries", [0, 1, 2, 3, 12])
def test_renaming_the_classes_changes_nothing(fit, entries):
    names = np.array(["z", "a", "m"])
    few = np.where(np.cumsum(~np.isnan(X_new), axis=1) <= entries, X_new, np.nan)
    predicted = sm.predict(fit(X, y), few)
    assert_array_equal(sm.predict(fit(X, names[y]), few), names[predicted])
    if entries:  # A constant gets a third of them right.
        assert np.mean(predicted == y_new) > 0.4 + 0.04 * entries
    else:
        assert set(predicted) == {y[0]}  # Of classes of one size, the first to appear


def awkward_tables():
    rng, labels = np.random.default_rng(0), np.arange(24) % 2
    base = rng.normal(size=(24, 6)) + 3 * labels[:, None]
    columns, even = np.arange(6), np.arange(24)[:, None] < 12
    return labels, {
        "constant column": np.where(columns == 2, 0.1, base),
        "one observation": np.where((columns == 2) & (np.arange(24)[:, None] > 0), np.nan, base),
        "never together": np.where(
            (even & (columns == 0)) | (~even & (columns == 1)), np.nan, base
        ),
        "all zeros": np.zeros((24, 6)),
        "all equal": np.full((24, 6), 7.7),
        "nothing missing": base,
        "exactly low rank": naive.hide(naive.low_rank(24, 6, 1), 0.8),
        "duplicate rows": base[labels],
        "one column": base[:, :1],
        "one entry in a row": np.where(columns == np.arange(24)[:, None] % 6, base, np.nan),
        "huge": base * 1e90,
        "minute": base * 1e-90,
    }


@pytest.mark.parametrize("fit", [*naive.FITS, lambda X, y: sm.complete(X)])
@pytest.mark.parametrize("name", awkward_tables()[1])
def test_awkward_tables_give_finite_results(fit, name):
    labels, tables = awkward_tables()
    table = tables[name]
    model = fit(table, labels)
    for rows in (table, np.ones(table.shape), np.full(table.shape, 1e40)):
        assert np.isfinite(naive.outputs(model, rows)).all()
    assert np.isfinite(sm.covariance(table)).all()


@each_fit
@pytest.mark.parametrize("sizes", [(1, 1), (1, 1, 1), (2, 2), (1, 2), (30, 30, 1)])
def test_tiny_classes(fit, sizes):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    rows = 3 * rng.normal(size=(len(sizes), 30))[labels] + 0.3 * rng.normal(size=(len(labels), 30))
    assert_array_equal(sm.predict(fit(naive.hide(rows, 0.9), labels), rows), labels)


@pytest.mark.parametrize("fit", [sm.fit_rnsc, sm.fit_ppca])
def test_too_large_a_rank_is_capped(fit):
    model = fit(X, y, rank=1000)
    assert model.rank <= X.shape[1]
    assert naive.accuracy(model, X_new, y_new) > 0.8


def one_informative_column():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    table = naive.hide(rng.normal(size=(400, 8)), 0.7)
    table[:, 0] = rng.normal(size=400) + 4 * labels
    return table[:200], labels[:200], table[200:], labels[200:]


@each_probabilistic_fit
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1000,
        lambda X: X * 1e-8,
        lambda X: X * np.where(np.arange(X.shape[1]) == 1, 1e6, 1),
        lambda X: X * np.where(np.arange(X.shape[1]) == 0, 1e-6, 1),
        lambda X: (X + 1e4).astype("f4"),
    ],
)
@pytest.mark.parametrize("make", [naive.planted_classes, one_informative_column])
def test_units_and_offsets_do_not_matter(fit, change, make):
    train, labels, test, truth = make()
    clean = naive.accuracy(fit(train, labels), test, truth)
    assert naive.accuracy(fit(change(train), labels), change(test), truth) > clean - 0.03


@each_probabilistic_fit
def test_probabilities_are_calibrated_and_agree_with_predict(fit):
    train, labels, test, truth = naive.planted_classes(2000, 12, observed=0.4, shift=0.5, noise=1)
    model = fit(train, labels)
    probabilities = sm.predict_proba(model, test)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), sm.predict(model, test))
    assert naive.calibration_error(probabilities, truth) < 0.05


@each_probabilistic_fit
def test_a_rare_class_is_found_in_a_table_larger_than_the_sample(fit, small_sample):
    rng = np.random.default_rng(0)
    labels = (rng.random(8000) < 0.02).astype(int)
    table = naive.hide(rng.normal(size=(8000, 10)) + 1.8 * labels[:, None], 0.6)
    predicted = sm.predict(fit(table[:4000], labels[:4000]), table[4000:])
    assert np.mean(predicted != labels[4000:]) < labels[4000:].mean() / 2


@pytest.mark.parametrize("fit", [*naive.FITS, lambda X, y, **options: sm.complete(X, **options)])
def test_silent_unless_asked_for_progress(fit, capsys):
    fit(X, y)
    assert capsys.readouterr() == ("", "")
    fit(X, y, progress=True)
    assert "steps" in capsys.readouterr().err


def test_the_wrong_kind_of_model_is_refused():
    with pytest.raises(ValueError, match="residuals"):
        sm.predict_proba(sm.fit_rnsc(X, y, rank=2), X)
    for use, model in [(sm.predict, X), (sm.residuals, sm.fit_ppca(X, y)), (sm.impute, X)]:
        with pytest.raises(TypeError, match=use.__name__):
            use(model, X)


@pytest.mark.parametrize("twin", [0.1 + 0.2, float(np.float32(0.3)), 0.3001])
@pytest.mark.parametrize("fit", naive.PROBABILISTIC_FITS)
def test_a_column_that_barely_varied_cannot_drown_the_others(fit, twin):
    X, y, X_new, y_new = naive.planted_classes()
    steady = np.random.default_rng(0).choice([0.3, twin], len(X))
    X, X_new = np.c_[X * 10.0 ** (np.arange(24) % 4), steady], X_new * 10.0 ** (np.arange(24) % 4)
    assert naive.accuracy(fit(X, y), np.c_[X_new, np.full(len(X), 0.4)], y_new) > 0.95


@pytest.mark.parametrize("fit", naive.PROBABILISTIC_FITS)
def test_a_telling_column_is_believed_far_outside_its_range(fit):
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    X = rng.normal(size=(100, 1)) + 6 * y[:, None]
    assert sm.predict(fit(X, y), [[-500], [500]]).tolist() == [0, 1]


@pytest.mark.parametrize("fit", naive.FITS)
def test_copies_of_rows_do_not_flatter_the_tuning(fit):
    X, y = naive.hide(np.random.default_rng(0).normal(size=(100, 60)), 0.8), np.arange(100) % 2
    assert fit(np.tile(X, (4, 1)), np.tile(y, 4)).validation["error"].min() > 0.3


def test_rows_that_are_equal_by_chance_are_not_copies():
    X = np.random.default_rng(0).integers(2, size=(400, 3)) + 0.5
    assert sm.fit(X, X.sum(axis=1) % 2 > 1).error == 0
