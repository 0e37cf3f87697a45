import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import subspacemiss as sm
from subspacemiss import estimators

KINDS = [getattr(estimators, name) for name in estimators.__all__]
X, y, X_new, y_new = naive.planted_classes()
FITS = {
    estimators.SubspaceClassifier: sm.fit,
    estimators.PPCAClassifier: sm.fit_ppca,
    estimators.MCDAClassifier: sm.fit_mcda,
    estimators.RNSCClassifier: sm.fit_rnsc,
}
GROUPS = np.arange(len(X)) // 5


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_input_is_refused(kind):
    with pytest.raises(TypeError, match="absent entry as zero"):
        kind().fit(naive.to_sparse(X), y)


@pytest.mark.parametrize(
    "hold",
    [
        lambda X: np.ma.array(np.nan_to_num(X, nan=9), mask=np.isnan(X)),
        lambda X: list(np.ma.array(np.nan_to_num(X, nan=9), mask=np.isnan(X))),
        lambda X: da.from_array(np.ma.array(np.nan_to_num(X, nan=9), mask=np.isnan(X)), 50),
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: np.where(np.isnan(X), None, X).tolist(),
    ],
)
def test_wrappers_give_the_functions_results(hold):
    labels = [None, *y[1:]]
    found = estimators.PPCAClassifier(rank=2).fit(hold(X), labels).predict_proba(hold(X_new))
    assert_allclose(found, sm.predict_proba(sm.fit_ppca(X, labels, rank=2), X_new))


def test_a_column_of_labels_keeps_its_mask():
    labels = np.ma.masked_equal(np.r_[9, y[1:]], 9)[:, None]
    with pytest.warns(DataConversionWarning):
        model = estimators.RNSCClassifier(rank=2).fit(X, da.from_array(labels))
    assert model.classes_.tolist() == [0, 1, 2]


def test_integer_column_labels_go_by_position():
    frame, relabelled = pd.DataFrame(X), pd.DataFrame(X, columns=range(X.shape[1])[::-1])
    model = estimators.RNSCClassifier(rank=2).fit(frame, y)
    assert_array_equal(model.predict(relabelled), model.predict(X))
    imputer = estimators.CompletionImputer(penalty=3).fit(frame)
    filled = imputer.transform(relabelled)
    assert_array_equal(filled, imputer.transform(X))
    assert filled.flags.writeable


def test_the_default_classifier_takes_text_in_frames_and_dicts():
    frame = pd.DataFrame({"ward": np.array(["North", "South", "East"])[y], "dose": X[:, 0]})
    records, rows = frame.to_dict("records"), frame.to_numpy().tolist()
    expected = sm.predict_proba(sm.fit(frame, y), frame)
    for training, later in [(frame, records), (records, frame), (rows, rows)]:
        model = estimators.SubspaceClassifier().fit(training, y)
        assert model.n_features_in_ == 2
        assert_allclose(model.predict_proba(later), expected)


def test_rows_go_by_position_whatever_their_index():
    frame = pd.DataFrame(X, index=range(len(X))[::-1])
    assert estimators.RNSCClassifier(rank=3).fit(frame, pd.Series(y)).score(X_new, y_new) > 0.9


def test_intervals_can_be_scored():
    labels = pd.cut(y, [-1, 0, 1, 2])
    assert estimators.RNSCClassifier(rank=3).fit(X, labels).score(X, labels) > 0.9


def test_score_leaves_out_unlabelled_rows():
    model = estimators.RNSCClassifier(rank=2).fit(X, y)
    right, wrong = model.predict(X[:1])[0], (model.predict(X[1:2])[0] + 1) % 3
    assert model.score(X[:3], [right, wrong, None]) == 0.5
    assert model.score(X[:3], [right, wrong, np.nan], sample_weight=[3, 1, 5]) == 0.75
    with pytest.raises(ValueError, match="no labelled row"):
        model.score(X[:1], [None])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rnsc_decides_as_it_predicts(n_classes):
    # Classes with the same rows tie everywhere, and the last of them comes first.
    twins = np.tile(X[:20], (n_classes, 1)), np.repeat(range(n_classes)[::-1], 20)
    rows = np.r_[X_new, np.zeros_like(X[:1]), np.full_like(X[:1], np.nan)]
    for training in [twins, (X, y % n_classes)]:
        model = estimators.RNSCClassifier(rank=2).fit(*training)
        scores = model.decision_function(rows)
        assert scores.shape == ((len(rows),) if n_classes == 2 else (len(rows), 3))
        assert_array_equal(scores > 0 if n_classes == 2 else scores.argmax(1), model.predict(rows))


def test_rnsc_can_be_scored_by_auc():
    model = estimators.RNSCClassifier(rank=3)
    assert cross_val_score(model, X[y < 2], y[y < 2], scoring="roc_auc").min() > 0.9


def test_a_pipeline_goes_on_past_an_empty_column():
    frame = pd.DataFrame(X).add_prefix("x").assign(blank=np.nan)
    pipeline = make_pipeline(estimators.CompletionImputer(), LogisticRegression()).set_output(
        transform="pandas"
    )
    with pytest.warns(sm.EmptyColumnWarning):
        assert pipeline.fit(frame, y).score(frame, y) > 0.95
    assert_array_equal(pipeline[0].transform(frame).blank, 0)


def test_grid_search_in_two_processes():
    search = GridSearchCV(
        make_pipeline(estimators.RNSCClassifier()), {"rnscclassifier__rank": [1, 3]}, n_jobs=2
    )
    assert search.fit(X, y).score(X_new, y_new) > 0.95


@pytest.mark.parametrize("kind", FITS)
def test_groups_reach_the_fit_by_position(kind):
    frame = pd.DataFrame(X, index=np.roll(range(len(X)), 2))
    found = kind().fit(frame, y, groups=pd.Series(GROUPS)).model_.validation
    np.testing.assert_equal(found, FITS[kind](X, y, groups=GROUPS).validation)
    with pytest.raises(ValueError, match="groups has 3 labels"):
        kind().fit(X, y, groups=[0, 1, 2])


@pytest.fixture
def groups_seen(monkeypatch):
    """The groups of each fit of an `RNSCClassifier`."""
    seen = []

    def fit(X, y, groups, **options):
        seen.append(None if groups is None else groups.tolist())
        return sm.fit_rnsc(X, y, groups=groups, **options)

    monkeypatch.setattr(estimators.RNSCClassifier, "_fit", fit)
    return seen


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_are_routed_to_the_splitter_and_the_fit(groups_seen, in_pipeline):
    model, cv = estimators.RNSCClassifier(rank=2), GroupKFold(2)
    model = make_pipeline(StandardScaler(), model) if in_pipeline else model
    folds = [GROUPS[kept].tolist() for kept, _ in cv.split(X, y, GROUPS)]
    with sklearn.config_context(enable_metadata_routing=True):
        cross_validate(model, X, y, cv=cv, params={"groups": GROUPS})
        GridSearchCV(model, {}, cv=cv).fit(X, y, groups=GROUPS)
    assert groups_seen == [*folds, *folds, GROUPS.tolist()]


def test_routed_groups_can_be_declined(groups_seen):
    with sklearn.config_context(enable_metadata_routing=True):
        model = estimators.RNSCClassifier(rank=2).set_fit_request(groups=False)
        cross_validate(model, X, y, cv=GroupKFold(2), params={"groups": GROUPS})
    assert groups_seen == [None, None]


def test_a_pipeline_passes_groups_without_routing(groups_seen):
    make_pipeline(estimators.RNSCClassifier(rank=2)).fit(X, y, rnscclassifier__groups=GROUPS)
    assert groups_seen == [GROUPS.tolist()]


@pytest.mark.parametrize("kind", list(FITS)[:3])
def test_class_weights_multiply_the_prior_with_no_refit(kind):
    labels, rows = np.array(["a", "b", "b"])[y], X_new[:, :3]
    model = kind().fit(X[:, :3], labels)
    plain = model.predict_proba(rows)
    for class_weight, factors in [
        ("balanced", 1 / model.model_.class_counts),
        ({"a": 5}, [5, 1]),
        ({"a": 0, "b": 2.0}, [0, 1]),
        ({"a": 1, "b": 3, "absent from this fold": 9}, [1, 3]),
    ]:
        expected = plain * factors / (plain @ factors)[:, None]
        assert_allclose(model.set_params(class_weight=class_weight).predict_proba(rows), expected)
        assert_array_equal(model.predict(rows[:20]), model.classes_[expected[:20].argmax(axis=1)])


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("uniform", 'None, "balanced" or a dict'),
        (np.ones(3), 'None, "balanced" or a dict'),
        ({"0": 2}, "unknown class '0'"),
        ({0: -1}, "not negative"),
        ({0: np.nan}, "finite"),
        ({0: "2"}, "finite"),
        ({0: 0, 1: 0, 2: 0}, "not all zero"),
    ],
)
def test_bad_class_weights_are_refused_by_fit(class_weight, message):
    with pytest.raises(ValueError, match=f"class_weight .*{message}"):
        estimators.PPCAClassifier(rank=1, class_weight=class_weight).fit(X, y)


def test_explain_and_save_ask_for_the_wrapped_result(tmp_path):
    model, path = estimators.PPCAClassifier(rank=1).fit(X, y), tmp_path / "model.npz"
    with pytest.raises(TypeError, match=r"pass its \.model_"):
        sm.explain(model, X)
    with pytest.raises(TypeError, match=r"pass its \.model_"):
        sm.save(path, model)
    with pytest.raises(TypeError, match=r"pass its \.completion_"):
        sm.save(path, estimators.CompletionImputer(penalty=3).fit(X))
    sm.save(path, model.model_)
    assert_array_equal(sm.explain(sm.load(path), X[:2]), sm.explain(model.model_, X[:2]))
