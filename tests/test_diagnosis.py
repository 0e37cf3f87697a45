"""Each bound, with the true quantities, holds as often as it claims where it says something."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import subspacemiss as sm
from subspacemiss._classifiers.rnsc import guarantees


def unit_rows(n, p, rank, noise, seed=0):
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.choice([-1.0, 1.0], (p, rank)))[0]
    X = rng.normal(size=(n, rank)) @ basis.T + noise * rng.choice([-1, 1], (n, p)) / np.sqrt(p)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@pytest.mark.parametrize("rate", [0.5, 0.9])
def test_theorem_1_and_the_subspace_bound(rate):
    X, eta = unit_rows(3000, 20, 2, 0.2), 0.1
    values, truth = np.linalg.eigvalsh(X.T @ X), naive.projector(X.T @ X, 2)
    error = guarantees.covariance_error(values[-1], rate, 20, eta)
    sine = guarantees.subspace_error(error, values[-2] - values[-3])
    assert guarantees.required_rate(values[-1], 20, eta) < rate
    assert sine < 0.5
    held = []
    for seed in range(50):
        estimate = len(X) * sm.covariance(naive.hide(X, rate, seed), delta=rate, center=False)
        held.append(
            np.linalg.norm(estimate - X.T @ X, 2) <= error
            and np.linalg.norm(naive.projector(estimate, 2) - truth, 2) <= sine
        )
    assert np.mean(held) >= 1 - eta


def test_lemma_3_and_theorem_3():
    p, m, epsilon, rng = 3000, 1200, 0.05, np.random.default_rng(0)
    X = unit_rows(41, p, 2, 0.5)
    model = sm.fit_rnsc(X[1:], np.arange(40) % 2, rank=2)
    basis, row = model.bases[0], X[0]
    residual = row - basis @ (basis.T @ row)
    r, mu = np.linalg.norm(residual), guarantees.coherence(basis)
    beta, gamma = guarantees.sampling_errors(
        2, mu, guarantees.coherence(residual[:, None] / r), m, epsilon
    )
    assert m >= guarantees.required_entries(2, mu, epsilon)
    assert max(beta, gamma) < 0.7
    rows = np.where(rng.random((300, p)).argsort(axis=1) < m, row, np.nan)
    lower, upper = guarantees.residual_bounds(
        np.sqrt(p / m) * sm.residuals(model, rows)[:, 0], beta, gamma, 0
    )
    assert np.mean((lower <= r) & (r <= upper)) >= 1 - 4 * epsilon


def report(n, entries, factor=1.0, rate=0.8, **options):
    X = factor * np.vstack([unit_rows(n, 600, 1, 0.05, seed) for seed in (0, 1)])
    model = sm.fit_rnsc(naive.hide(X, rate), np.repeat([0, 1], n), rank=1, **options)
    return sm.diagnose(model, naive.hide(X[:: n // 10], entries / 600))


@pytest.mark.parametrize(
    ("n", "entries", "rows", "more_entries"),
    [(2000, 550, False, False), (20, 550, True, False), (2000, 20, False, True)],
)
def test_says_whether_to_collect_rows_or_entries(n, entries, rows, more_entries):
    found = report(n, entries)
    assert ("Collect more rows" in str(found), "Collect more entries" in str(found)) == (
        rows,
        more_entries,
    )
    assert (found.required_rows > n).all() == rows
    assert "not guarantees" in str(found)
    assert (found.lower <= found.residual).all()
    assert (found.residual <= found.upper).all()


@pytest.mark.parametrize(
    ("rate", "options", "cure"),
    [
        (0.8, {}, None),
        (0.8, {"delta": 0.8}, None),
        (0.8, {"delta": 1}, "without delta"),
        (0.8, {"delta": 0.7}, "without delta"),
        (0.8, {"normalize": True}, "without normalize"),
        (1, {"delta": 1, "normalize": True}, None),
    ],
)
def test_only_unbiased_models_are_vouched_for(rate, options, cure):
    found, biased = report(2000, 550, rate=rate, **options), cure is not None
    text = " ".join(str(found).split())
    assert_allclose(found.rate, rate, atol=0.01)
    assert_allclose(found.eigengap, report(2000, 550, rate=rate).eigengap, rtol=0.2)
    assert found.biased.tolist() == found.vacuous.tolist() == [biased, biased]
    assert np.isinf(found.required_rows).all() == biased
    assert (cure or "enough rows") in text
    assert "Collect more rows" not in text


def test_the_right_delta_is_believed_where_many_rows_are_empty():
    X = naive.hide(unit_rows(20_000, 4, 1, 0.1), 0.2)
    assert not sm.diagnose(sm.fit_rnsc(X, np.arange(20_000) % 2, rank=1, delta=0.2), X).biased.any()


def test_options_are_saved_and_their_absence_is_reported(tmp_path):
    X, y, _, _ = naive.planted_classes()
    sm.save(tmp_path / "model.npz", sm.fit_rnsc(X, y, rank=1, delta=1))
    model = sm.load(tmp_path / "model.npz")
    assert sm.diagnose(model, X).biased.all()
    unrecorded = sm.diagnose(replace(model, delta=None, normalize=None), X)
    assert "does not record" in " ".join(str(unrecorded).split())


def test_vacuous_bounds_are_called_so_and_units_do_not_matter():
    assert "vacuous" in str(report(20, 20))
    plain, scaled = report(1000, 500), report(1000, 500, 1000)
    assert str(plain) == str(scaled)
    assert_allclose(plain.subspace_error, scaled.subspace_error)


@pytest.mark.parametrize(
    "X", [np.zeros((6, 3)), np.eye(6)[:, :1], np.r_[np.ones((5, 3)), [3 * [np.nan]]]]
)
def test_degenerate_models_get_a_report(X):
    assert "Collect" in str(sm.diagnose(sm.fit_rnsc(X, [0, 0, 0, 1, 1, 2], rank=5), X))
