import itertools
import json
import warnings
from pathlib import Path

import h5py
import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm
from subspacemiss._completion.solver import Solver

RAW = {"center": False, "scale": False}
TRUTH = naive.low_rank(120, 30, 3, 0.1) + np.arange(30)
X = naive.hide(TRUTH, 0.5)


def matrix(completion):
    return (completion.u * completion.s) @ completion.vt


def largest_penalty(X):
    return np.linalg.norm(np.nan_to_num(X), 2)


def fill_error(filled, truth=TRUTH, gaps=np.isnan(X)):  # noqa: B008
    return np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[gaps] ** 2))


def duality_gap(X, Z, penalty):
    """An upper bound on the objective's relative distance from its minimum."""
    residual = np.nan_to_num(X - Z)
    dual = residual * min(1, penalty / np.linalg.norm(residual, 2))
    return 1 - (np.sum(dual * np.nan_to_num(X)) - np.sum(dual**2) / 2) / naive.objective(
        X, Z, penalty
    )


@pytest.mark.parametrize(
    ("n", "p", "observed"), [(40, 30, 0.5), (12, 200, 0.6), (300, 5, 0.9), (200, 150, 0.1)]
)
@pytest.mark.parametrize("share", [0.6, 0.1])
def test_optimality_conditions(n, p, observed, share):
    X = naive.hide(naive.low_rank(n, p, 3, 0.3), observed)
    penalty = share * largest_penalty(X)
    found = sm.complete(X, penalty=penalty, tol=1e-12, max_iter=5000, **RAW)
    residual, identity = np.nan_to_num(X - matrix(found)), np.eye(found.rank)
    assert_allclose(found.u.T @ found.u, identity, atol=1e-12)
    assert_allclose(found.vt @ found.vt.T, identity, atol=1e-12)
    assert_allclose(residual @ found.vt.T / penalty, found.u, atol=1e-4)
    assert_allclose(found.u.T @ residual / penalty, found.vt, atol=1e-4)
    assert np.linalg.norm(residual, 2) <= penalty * (1 + 1e-4)
    assert found.objective == pytest.approx(naive.objective(X, matrix(found), penalty))


@pytest.mark.parametrize("seed", range(12))
def test_the_default_tolerance_is_met(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(15, 90, 2)
    X = naive.hide(
        naive.low_rank(n, p, rng.integers(1, 6), rng.random(), seed), rng.uniform(0.3, 0.9), seed
    )
    penalty = largest_penalty(X) * 10 ** rng.uniform(-3, 0)
    tight = sm.complete(X, penalty=penalty, tol=1e-12, max_iter=20_000, **RAW)
    assert duality_gap(X, matrix(tight), penalty) < 2e-5
    assert sm.complete(X, penalty=penalty, **RAW).objective <= tight.objective * (1 + 8e-5)


@pytest.mark.parametrize("share", [1e-4, 1e-8])
def test_a_tiny_penalty_from_a_cold_start(share):
    truth = naive.low_rank(60, 50, 2)
    X = naive.hide(truth, 0.5)
    penalty = share * largest_penalty(X)
    found = sm.complete(X, penalty=penalty, **RAW)
    assert found.objective <= naive.objective(X, truth, penalty) * (1 + 1e-4)
    assert_allclose(matrix(found), truth, atol=0.02)


@pytest.mark.parametrize("observed", [0.1, 0.6])
def test_the_objective_falls_to_that_of_plain_mm(observed):
    X = naive.hide(naive.low_rank(80, 60, 3, 0.3), observed)
    penalty = 0.2 * largest_penalty(X)
    with warnings.catch_warnings(action="ignore", category=sm.ConvergenceWarning):
        objectives = [
            sm.complete(X, penalty=penalty, max_iter=n, **RAW).objective for n in range(1, 40)
        ]
    assert (np.diff(objectives) <= 0).all()
    assert objectives[9] <= naive.objective(X, naive.mm_complete(X, penalty, 10), penalty)
    assert objectives[-1] == pytest.approx(
        naive.objective(X, naive.mm_complete(X, penalty, 1000), penalty), rel=1e-4
    )


@pytest.mark.parametrize(
    "case", json.loads((Path(__file__).parent / "fixtures/softimpute.json").read_text())
)
def test_agrees_with_softimpute(case):
    found = sm.complete(case["x"], penalty=case["lambda"], tol=1e-12, **RAW)
    assert_allclose(matrix(found), case["z"], atol=1e-4)


@pytest.mark.parametrize("factor", [1, 1.001, 100])
def test_a_penalty_past_the_largest_gives_rank_zero(factor):
    found = sm.complete(X, penalty=factor * largest_penalty(X), **RAW)
    assert (found.rank, found.converged, found.u.shape) == (0, True, (120, 0))
    assert_array_equal(sm.impute(found, X), np.nan_to_num(X))
    assert found.at(0, 0) == 0


def test_a_binding_rank_cap_converges_to_a_stationary_point():
    found = sm.complete(X, penalty=1, max_rank=2, tol=1e-12, **RAW)
    assert (found.rank, found.converged) == (2, True)
    assert_allclose(np.nan_to_num(X - matrix(found)) @ found.vt.T, found.u, atol=1e-3)
    assert sm.complete(X, max_rank=2).rank == 2


@pytest.mark.parametrize("penalty", [None, 1e-3])
def test_running_out_of_iterations_warns_once(penalty):
    with pytest.warns(sm.ConvergenceWarning) as caught:
        found = sm.complete(X, penalty=penalty, max_iter=2)
    assert (len(caught), found.converged, found.n_iter) == (1, False, 2)


@pytest.mark.parametrize("sound_steps", [0, 3])
def test_a_stall_short_of_the_optimum_warns_once(sound_steps, monkeypatch):
    optimum, evaluate = sm.complete(X, penalty=2.0).objective, Solver._evaluate
    calls = itertools.count()

    def overshoot(self, z, buffer):
        return evaluate(self, z.scaled(5) if next(calls) > sound_steps else z, buffer)

    monkeypatch.setattr(Solver, "_evaluate", overshoot)
    with pytest.warns(sm.ConvergenceWarning, match="stalled") as caught:
        found = sm.complete(X, penalty=2.0)
    assert (len(caught), found.converged) == (1, False)
    assert found.objective > 1.001 * optimum


@pytest.mark.parametrize("name", ["penalty", "tol", "max_iter", "max_rank"])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "1"])
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        sm.complete(X, **{name: value})


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X,
        lambda X: X + 1000,
        lambda X: X * 1e-8,
        lambda X: X * np.where(np.arange(30) == 1, 1e6, 1),
        lambda X: X * np.where(np.arange(30) == 1, 1e-6, 1),
        lambda X: (X + 1e4).astype("f4"),
    ],
)
def test_the_default_fill_nears_the_noise_in_any_units(change):
    filled = sm.impute(sm.complete(change(X)), change(X))
    assert filled.dtype == change(X).dtype
    assert_array_equal(filled[~np.isnan(X)], change(X)[~np.isnan(X)])
    assert fill_error(filled, change(TRUTH)) < 0.15


def test_new_rows_fill_as_well_alone_or_together():
    found = sm.complete(X[:90])
    filled = sm.impute(found, X[90:])
    assert fill_error(filled, TRUTH[90:], np.isnan(X[90:])) < 0.17
    assert_allclose(sm.impute(found, X[95:96]), filled[5:6])
    assert_allclose(sm.impute(found, [30 * [None]])[0], np.nanmean(X[:90], axis=0))


def test_noise_is_filled_with_means():
    noise = np.random.default_rng(0).normal(size=TRUTH.shape)
    X = naive.hide(noise, 0.5)
    assert fill_error(sm.impute(sm.complete(X), X), noise) < 1.05


@pytest.mark.parametrize("penalty", [None, 2])
def test_at_agrees_with_impute(penalty):
    found = sm.complete(X, penalty=penalty, tol=1e-12)
    rows, cols = np.nonzero(np.isnan(X))
    assert_allclose(found.at(rows, cols), sm.impute(found, X)[rows, cols], atol=1e-4)
    assert (found.validation is None) == (penalty is not None)
    if penalty:
        everything = found.at(np.arange(120)[:, None], np.arange(-30, 0))
        assert_allclose(everything, matrix(found) * found.scale + found.center, atol=1e-10)
    for rows in ([120], [0.5]):
        with pytest.raises(ValueError, match="rows"):
            found.at(rows, [0])


def test_an_empty_column_stays_nan_with_one_warning():
    frame = pd.DataFrame(X).assign(blank=np.nan)
    with pytest.warns(sm.EmptyColumnWarning, match="'blank'") as caught:
        found = sm.complete(frame)
    filled = sm.impute(found, frame)
    assert (len(caught), filled.isna().sum().sum(), filled.blank.isna().sum()) == (1, 120, 120)
    assert np.isnan(found.at(0, 30))
    assert_allclose(sm.impute(found, frame.assign(blank=1e9)), filled.assign(blank=1e9))


def test_a_frame_gives_a_frame():
    names = [f"x{j}" for j in range(30)]
    frame = pd.DataFrame(X, np.arange(120)[::-1], names)
    found = sm.complete(frame)
    expected = sm.impute(found, X)
    pd.testing.assert_frame_equal(
        sm.impute(found, frame), pd.DataFrame(expected, frame.index, names)
    )
    filled = sm.impute(found, pl.DataFrame(X, schema=names, orient="row"))
    assert filled.equals(pl.DataFrame(expected, schema=names, orient="row"))


def test_out(tmp_path):
    found, own = sm.complete(X), X.copy()
    expected = sm.impute(found, X)
    with h5py.File(tmp_path / "out.h5", "w") as file:
        mapped = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", float, X.shape)
        for out in (mapped, file.create_dataset("X", X.shape, float), own):
            assert sm.impute(found, own, out=out) is out
            assert_array_equal(out[:], expected)


def test_a_refused_fill_writes_nothing():
    found, tall = sm.complete(X), np.tile(X, (400, 1))
    tall[-1, 0], out = np.inf, np.zeros(tall.shape)
    with pytest.raises(ValueError, match="infinity"):
        sm.impute(found, tall, out=out)
    assert not out.any()
    own = X.copy()
    for bad in (np.zeros(X.shape, int), np.zeros((3, 3)), np.broadcast_to(0.0, X.shape), own[::-1]):
        with pytest.raises(ValueError, match="out"):
            sm.impute(found, own, out=bad)


def test_a_huge_sparse_matrix_is_never_formed():
    n = 300_000
    S = sp.csr_array((np.ones(n), np.arange(n), np.arange(n + 1)))
    found = sm.complete(S, penalty=2, **RAW)
    assert found.at([n - 1], [5]) == 0
    with pytest.raises(MemoryError, match=r"720.00 GB.*out=.*Completion.at"):
        sm.impute(found, S)


def test_huge_values_and_penalty():
    X = naive.hide(naive.low_rank(30, 20, 2, 0.1), 0.7)
    huge, plain = sm.complete(X * 1e80, penalty=1e80, **RAW), sm.complete(X, penalty=1, **RAW)
    assert huge.objective == pytest.approx(1e160 * plain.objective, rel=1e-4)


def test_a_column_that_barely_varied_cannot_spoil_a_fill():
    X = naive.hide(naive.low_rank(200, 10, 2, 0.1), 0.7)
    found = sm.complete(np.c_[X, np.random.default_rng(0).choice([0.3, np.float32(0.3)], 200)])
    moved, missing = (sm.impute(found, np.c_[X, np.full(200, x)]) for x in (0.4, np.nan))
    assert np.std(moved[:, :10] - missing[:, :10]) < 0.02 * np.nanstd(X)
