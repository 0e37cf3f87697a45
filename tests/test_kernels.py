"""Each kernel against NumPy, on shapes that straddle the vector and panel widths."""

import naive
import numba
import numpy as np
import pytest
from cells import dense
from numpy.testing import assert_allclose, assert_array_equal

from subspacemiss import ConvergenceWarning
from subspacemiss._kernels import launch
from subspacemiss._kernels.columns import Maps, add_column_sums, mapped
from subspacemiss._kernels.densities import log_density_sums, reference_panels
from subspacemiss._kernels.padding import aligned
from subspacemiss._kernels.pairs import add_pair_sums, finish_pair_sums
from subspacemiss._kernels.rows import gather, stack
from subspacemiss._linalg import leading, products, subspaces, symmetric
from subspacemiss._linalg.leading import leading_eigenpairs, leading_operator_eigenpairs
from subspacemiss._linalg.subspaces import Subspaces, solve_packed
from subspacemiss._linalg.symmetric import eigh

SHAPES = [(1, 1, 1), (7, 9, 3), (40, 65, 8), (33, 130, 17), (300, 70, 61), (900, 200, 5)]
each_shape = pytest.mark.parametrize(("n", "p", "k"), SHAPES)
each_rate = pytest.mark.parametrize("observed", [0.02, 0.4, 0.9, 1.0])


@pytest.fixture(autouse=True, params=[1, 3], ids="{} tasks".format)
def _tasks(request, monkeypatch):
    """Split even the smallest job. While the pool is held, the tasks take turns on this thread."""
    monkeypatch.setattr(launch, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(numba, "get_num_threads", lambda: request.param)
    with launch._pool:
        yield


def draw(n, p, observed):
    rng = np.random.default_rng([n, p])
    return naive.hide(rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.8), observed), rng


@each_shape
@each_rate
def test_rows_round_trip(n, p, k, observed):
    X, rng = draw(n, p, observed)
    rows, order = gather(X), rng.permutation(n)
    assert_array_equal(dense(rows.transpose()), X.T)
    assert_array_equal(dense(rows.take(order)), X[order])
    assert_array_equal(dense(rows.select(np.arange(0, p, 3))), X[:, ::3])
    assert_array_equal(gather(X[order]).digests(), rows.digests()[order])
    assert_array_equal(dense(rows.beside(rows)), np.hstack([X, X]))
    assert_array_equal(dense(stack([rows.span(0, n // 2), rows.span(n // 2, n)])), X)
    assert_array_equal(dense(rows.keep(rows.values > 0)), np.where(X > 0, X, np.nan))
    assert_array_equal(
        dense(gather(X[::-1, ::2], (X > 0)[::-1, ::2])), np.where(X > 0, np.nan, X)[::-1, ::2]
    )


@each_shape
def test_products(n, p, k):
    X, rng = draw(n, p, 0.4)
    Z, rows, A, B = np.nan_to_num(X), gather(X), rng.normal(size=(n, k)), rng.normal(size=(p, k))
    for left in (rows, Z):
        assert_allclose(products.product(left, B), Z @ B, atol=1e-11)
        assert_allclose(products.transposed_product(left, A), Z.T @ A, atol=1e-11)
    assert_allclose(products.product(rows, B, (A, B[:k])), Z @ B + A @ B[:k], atol=1e-11)
    # A result's leading columns are read in place, and what follows them must not count.
    narrow = products.product(rows, B)[:, : k - 1]
    assert_allclose(products.product(narrow, narrow.T), narrow.copy() @ narrow.T, atol=1e-9)
    total = products.zeros(n, k)
    for _ in range(2):
        products.add_product(rows, B, total)
    assert_allclose(total, 2 * Z @ B, atol=1e-11)
    out, expected = np.empty(len(rows.cols)), (X - A @ B.T)[~np.isnan(X)]
    assert products.residual_entries(rows, A, B, out) == pytest.approx(expected @ expected)
    assert_allclose(out, expected, atol=1e-11)


@pytest.mark.parametrize(("n", "p", "k"), [(0, 5, 3), (4, 5, 0), (0, 5, 0), (4, 0, 3)])
def test_products_with_an_empty_axis(n, p, k):
    Z, A, B = np.ones((n, p)), np.ones((n, k)), np.ones((p, k))
    for left in (gather(Z), Z):
        assert_array_equal(products.product(left, B), Z @ B, strict=True)
        assert_array_equal(products.transposed_product(left, A), Z.T @ A, strict=True)
    total = products.zeros(n, k)
    products.add_product(gather(Z), B, total)
    assert_array_equal(total, Z @ B)
    assert products.residual_entries(gather(Z), A, B, np.empty(n * p)) == n * p * (1 - k) ** 2


@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("k", [3, 11])
def test_whatever_lies_in_the_padding_plays_no_part(junk, k):
    def beside_junk(matrix):
        whole = aligned(*matrix.shape)
        whole[:] = junk * rng.choice([-1, 1], whole.shape)
        whole[:, : matrix.shape[1]] = matrix
        return whole[:, : matrix.shape[1]]

    def results(A, B):
        space = Subspaces([B], ridge=0.5)
        return [
            products.product(rows, B),
            products.product(A, B.T),
            products.transposed_product(rows, A),
            products.transposed_product(A, A),
            products.residual_entries(rows, A, B, np.empty(len(rows.cols))),
            Subspaces([B]).squared_residuals(rows),
            *space.moments(rows, np.zeros(len(A), int), 1.0),
            *space.in_float32().fit(rows),
        ]

    X, rng = draw(100, 20, 0.5)
    rows, A, B = gather(X), rng.normal(size=(100, k)), rng.normal(size=(20, k))
    np.testing.assert_equal(results(beside_junk(A), beside_junk(B)), results(A, B))


def test_operands_that_do_not_fit_are_refused():
    A, B, rows = np.ones((2, 3)), np.ones((5, 1)), gather(np.ones((2, 3)))
    for call in (
        lambda: products.product(A, B),
        lambda: products.product(rows, B),
        lambda: products.transposed_product(A, B),
        lambda: products.add_product(rows, B, products.zeros(2, 1)),
        lambda: products.residual_entries(rows, A, B, np.empty(6)),
        lambda: Subspaces([B]).fit(rows),
        lambda: Subspaces([A.T]).coefficients(rows, np.zeros(3, int)),
        lambda: solve_packed(A, 1.0, B),
    ):
        with pytest.raises(ValueError, match="shapes"):
            call()
    for among in ([-1, 0], [1, 0], [1, 2]):
        with pytest.raises(ValueError, match="outside the 2"):
            Subspaces([A.T, A.T]).fit(rows, among=np.array([[0, 1], among]))
    with pytest.raises(ValueError, match="no means"):
        Subspaces([A.T], means=A).squared_residuals(rows)
    with pytest.raises(ValueError, match="3 columns"):
        log_density_sums(rows, reference_panels(B, B, B[0]), np.zeros(5, np.int32), 1)


@each_shape
@each_rate
@pytest.mark.parametrize("c", [1, 5])
def test_pair_sums(n, p, k, observed, c):
    X, rng = draw(n, p, observed)
    codes = rng.integers(-1, c, n).astype(np.int32)
    pairs, columns = np.zeros((c, p, p)), np.zeros((c, p, 3))
    add_pair_sums(gather(X), codes, True, pairs)
    add_column_sums(gather(X), codes, columns)
    finish_pair_sums(pairs, columns[..., 0], np.ones(c), None, False)
    for code in range(c):
        assert_allclose(pairs[code], naive.second_moment(X[codes == code]), atol=1e-12)
        assert_allclose(columns[code, :, 1], np.nansum(X[codes == code], axis=0), atol=1e-11)


@each_shape
def test_mapped(n, p, k):
    X, rng = draw(n, p, 0.4)
    knots, scores = np.sort(rng.normal(size=(2, p, k)))
    maps = Maps(np.full(p, -1.0), np.full(p, 2.0), knots, scores, *rng.normal(size=(2, p)))
    ranked = np.column_stack(list(map(np.interp, X.clip(-1, 2).T, knots, scores)))
    expected = np.where(np.isnan(X), np.nan, (ranked - maps.center) * maps.weight)
    assert_allclose(dense(mapped(gather(X), maps)), expected, atol=1e-12)


@each_shape
def test_kernel_densities(n, p, k):
    X, rng = draw(min(n, 12), p, 0.6)
    size = 2 * k + 1
    means, variances = rng.normal(size=(size, p)).astype("f4"), rng.random((size, p), "f4")
    codes, widths = np.arange(size, dtype=np.int32) % 2, np.full(p, 0.3)
    found = log_density_sums(gather(X), reference_panels(means, variances, widths), codes, 2)
    total = variances + widths
    logs = -np.nansum((X[:, None] - means) ** 2 / total + np.log(total), axis=2) / 2
    expected = [np.logaddexp.reduce(logs[:, codes == code], axis=1) for code in (0, 1)]
    assert_allclose(found.T, expected, atol=1e-3)


@each_shape
@each_rate
def test_residuals_equal_lstsq(n, p, k, observed):
    X, rng = draw(min(n, 40), p, observed)
    bases = [np.linalg.qr(rng.normal(size=(p, rank)))[0] for rank in (k, (k + 1) // 2, k)]
    bases[2][::2] = 0
    found = Subspaces(bases).squared_residuals(gather(X))
    assert_allclose(np.sqrt(found), naive.residuals(bases, X), atol=1e-6)


def test_residuals_of_nearly_dependent_directions():
    rng = np.random.default_rng(0)
    basis = rng.normal(size=(30, 6))
    basis[:15, 5] = basis[:15, 0] + 1e-9 * rng.normal(size=15)
    basis[:15, 3] = basis[:15, 1]
    X = np.where(np.arange(30) < 15, rng.normal(size=(5, 30)), np.nan)
    found = Subspaces([basis]).squared_residuals(gather(X))
    assert_allclose(np.sqrt(found), naive.residuals([basis], X), rtol=1e-5)


@each_shape
@each_rate
def test_ridge_solve_and_posterior(n, p, k, observed):
    X, rng = draw(min(n, 20), p, observed)
    W, mean, weights = rng.normal(size=(p, k)), rng.normal(size=(1, p)), rng.random((1, p))
    rows, spaces = gather(X), Subspaces([W], mean, 1.1, weights)
    coefficients, fits = spaces.coefficients(rows), spaces.fit(rows)
    means, moments = spaces.moments(rows, np.zeros(len(X), int), 0.7)
    for i, y in enumerate((X - mean) * weights):
        B, y = W[~np.isnan(y)], y[~np.isnan(y)]
        G = B.T @ B + 1.1 * np.eye(k)
        z = np.linalg.solve(G, B.T @ y)
        assert_allclose([coefficients[i], means[i]], [z, z], atol=1e-9)
        assert fits.log_dets[i, 0] == pytest.approx(np.linalg.slogdet(G)[1])
        assert fits.squares[i, 0] == pytest.approx(y @ y - z @ G @ z, abs=1e-9)
        second = 0.7 * np.linalg.inv(G) + np.outer(z, z)
        assert_allclose(moments[i], second[np.tril_indices(k)], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("n", "k"), [(0, 3), (0, 0), (4, 0), (4, 3)])
@pytest.mark.parametrize("observed", [0, 1])
def test_solves_with_no_rows_no_entries_or_no_directions(n, k, observed):
    X, rng = draw(n, 5, observed)
    rows, bases = gather(X), rng.normal(size=(2, 5, k))
    found = Subspaces(bases).squared_residuals(rows)
    assert_allclose(found, naive.residuals(bases, X) ** 2, atol=1e-9)
    spaces = Subspaces(bases, ridge=1.0)
    first, second = spaces.moments(rows, np.ones(n, int), 1.0)
    assert (first.shape, second.shape) == ((n, k), (n, k * (k + 1) // 2))
    assert_array_equal(spaces.coefficients(rows, np.ones(n, int)), first)
    assert spaces.explained(rows).shape == (n, 2, k)


def test_a_solve_in_many_launches_equals_one(monkeypatch):
    X, rng = draw(41, 30, 0.5)
    rows, spaces = gather(X), Subspaces(rng.normal(size=(3, 30, 9)), ridge=1.0)
    among = rng.integers(2, size=(41, 1)) + np.arange(2)
    whole = spaces.fit(rows)
    monkeypatch.setattr(subspaces, "_WORK_PER_LAUNCH", 1)
    assert_array_equal(
        spaces.fit(rows, among=among), np.take_along_axis(np.array(whole), among[None], 2)
    )


@pytest.mark.parametrize("k", [0, 1, 7, 8, 20])
def test_solve_packed(k):
    rng = np.random.default_rng(k)
    roots, rhs = rng.normal(size=(9, k, k)), rng.normal(size=(9, k))
    matrices = roots @ roots.transpose(0, 2, 1)
    found = solve_packed(matrices[:, *np.tril_indices(k)], 0.5, rhs)
    assert_allclose(found, np.linalg.solve(matrices + 0.5 * np.eye(k), rhs[..., None])[..., 0])


SPECTRA = {
    "decaying": lambda p: 0.9 ** np.arange(p),
    "indefinite": lambda p: np.linspace(1, -5, p),
    "repeated": lambda p: np.r_[9, 9, 9, 5, 5, 4, np.linspace(3, 0, p - 6)],
    "low rank": lambda p: np.r_[3, 2, 2, np.zeros(p - 3)],
    "identity": np.ones,
    "tiny": lambda p: 1e-120 * 0.9 ** np.arange(p),
    "one huge": lambda p: np.r_[1e7, 0.9 ** np.arange(p - 1)],
}


@pytest.mark.parametrize("p", [8, 21, 260])
@pytest.mark.parametrize("spectrum", SPECTRA.values(), ids=SPECTRA)
def test_eigensolvers(p, spectrum):
    rng = np.random.default_rng(0)
    Q, expected = np.linalg.qr(rng.normal(size=(p, p)))[0], spectrum(p)
    A = (Q * expected) @ Q.T
    A, noise, size = (A + A.T) / 2, rng.normal(size=2 * p + 1), np.abs(expected).max()
    found = [eigh(A), *leading_eigenpairs(A[np.newaxis], np.array([7]), noise)]
    if expected.min() >= 0:
        found.append(
            leading_operator_eigenpairs(gather((Q * np.sqrt(expected)).T), np.zeros(p), 7, noise)
        )
    for values, vectors in found:
        assert_allclose(values[:7], expected[:7], atol=1e-9 * size)
        assert_allclose(A @ vectors, vectors * values, atol=1e-7 * size)
        assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-9)


def test_lanczos_hands_over_what_it_cannot_finish(monkeypatch):
    monkeypatch.setattr(leading, "_TOLERANCE", -1.0)
    A = naive.low_rank(120, 120, 120)
    A += A.T
    [(values, _)] = leading_eigenpairs(A[np.newaxis], np.array([3]), A[:2].ravel())
    assert_allclose(values, np.linalg.eigvalsh(A)[:-4:-1])


def test_arpack_says_when_it_has_not_converged(monkeypatch):
    monkeypatch.setattr(leading, "_RESTARTS", 1)
    roots, noise = np.r_[30, np.linspace(1, 0.99, 299)], np.random.default_rng(0).normal(size=600)
    with pytest.warns(ConvergenceWarning, match="of 5 eigenvectors converged") as caught:
        values, vectors = leading_operator_eigenpairs(gather(np.diag(roots)), 0 * roots, 5, noise)
    assert len(caught) == 1
    assert len(values) < 5
    assert_allclose(roots[:, np.newaxis] ** 2 * vectors, vectors * values, atol=1e-7)


def test_eigh_says_when_it_has_not_converged(monkeypatch):
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        eigh(np.full((3, 3), np.nan))
    monkeypatch.setattr(symmetric, "diagonalise", lambda *arguments: arguments[-1].fill(1e-3))
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        eigh(np.ones((3, 3)))
