"""Data as people hold it gives the result of a clean array, and bad data names its fault."""

from functools import partial

import dask.array as da
import h5py
import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm
from subspacemiss._data import table
from subspacemiss._data.labels import as_labels
from subspacemiss._data.read import as_table

X, y, X_new, y_new = naive.planted_classes(60, 10)
# Whole numbers survive every dtype, and the zeros among them are observations.
X, X_new = np.round(2 * X), np.round(2 * X_new)
NAMES = list("abcdefghij")
EVERY_FIT = [*naive.FITS, lambda X, y: sm.complete(X)]


def read_only(X, _):
    X = X.copy()
    X.flags.writeable = False
    return X


def mapped(X, folder):
    np.save(folder / f"{id(X)}.npy", X)
    return np.load(folder / f"{id(X)}.npy", mmap_mode="r")


def hdf5(X, folder):
    with h5py.File(folder / f"{id(X)}.h5", "w") as file:
        file.create_dataset("X", data=X, chunks=(7, 4))
    return h5py.File(folder / f"{id(X)}.h5")["X"]


def unsorted_csr(X, _):
    S = naive.to_sparse(X[:, ::-1]).tocsr()
    return sp.csr_array((S.data, X.shape[1] - 1 - S.indices, S.indptr), S.shape)


def stored_nan(X, _):
    return sp.coo_array((X.ravel(), np.indices(X.shape).reshape(2, -1)))


CONTAINERS = {
    "float32": lambda X, _: X.astype("f4"),
    "float16": lambda X, _: X.astype("f2"),
    "long double": lambda X, _: X.astype(np.longdouble),
    "big-endian": lambda X, _: X.astype(">f8"),
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X, _: X[::-1].copy()[::-1],
    "read-only": read_only,
    "memory map": mapped,
    "list": lambda X, _: np.where(np.isnan(X), None, X).tolist(),
    "objects": lambda X, _: np.where(np.isnan(X), pd.NA, X),
    "masked": lambda X, _: np.ma.array(np.where(np.isnan(X), np.inf, X), mask=np.isnan(X)),
    "masked integers": lambda X, _: np.ma.array(
        np.nan_to_num(X, nan=99).astype("i1"), mask=np.isnan(X)
    ),
    "masked rows": lambda X, _: list(np.ma.array(np.nan_to_num(X, nan=99), mask=np.isnan(X))),
    "pandas": lambda X, _: pd.DataFrame(X, columns=NAMES),
    "pandas nullable": lambda X, _: pd.DataFrame(X).astype({0: "Int8", 3: "Float32", 4: object}),
    "pandas NA": lambda X, _: pd.DataFrame(X).convert_dtypes(),
    "polars": lambda X, _: pl.DataFrame(X, schema=NAMES, orient="row"),
    "polars null": lambda X, _: pl.DataFrame(X, orient="row").fill_nan(None).cast(pl.Int32),
    "arrow": lambda X, _: pa.table(dict(zip(NAMES, X.T, strict=True))),
    "arrow null": lambda X, _: pa.RecordBatch.from_pandas(pd.DataFrame(X).convert_dtypes()),
    "coo": lambda X, _: naive.to_sparse(X),
    "csr matrix": lambda X, _: sp.csr_matrix(naive.to_sparse(X).astype("f4")),
    "csc": lambda X, _: naive.to_sparse(X).tocsc(),
    "unsorted csr": unsorted_csr,
    "stored nan": stored_nan,
    "hdf5": hdf5,
    "zarr": lambda X, _: zarr.array(X, chunks=(7, 4)),
}


@pytest.fixture(scope="module")
def expected():
    return [naive.outputs(fit(X, y), X_new) for fit in EVERY_FIT]


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_clean_result(hold, expected, tmp_path):
    held, held_new = hold(X, tmp_path), hold(X_new, tmp_path)
    for fit, outputs in zip(EVERY_FIT, expected, strict=True):
        assert_allclose(naive.outputs(fit(held, y), held_new), outputs, rtol=1e-6, atol=1e-9)
    assert_allclose(sm.covariance(held), sm.covariance(X))


@pytest.mark.parametrize(
    "kind", ["float32", "masked", "pandas", "polars null", "arrow", "csc", "hdf5", "zarr"]
)
def test_the_block_size_changes_nothing(kind, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 170)
    held = CONTAINERS[kind](X, tmp_path)
    assert len(list(as_table(held).blocks())) > 2
    for fit, outputs in zip(EVERY_FIT, expected, strict=True):
        assert_allclose(naive.outputs(fit(held, y), X_new), outputs, rtol=1e-5, atol=1e-7)


def test_input_is_not_written_to():
    S, dense, labels = unsorted_csr(X, None), X.copy(), y.copy()
    before = S.indices.copy(), S.data.copy()
    for fit in EVERY_FIT:
        naive.outputs(fit(S, labels), dense)
    sm.complete(S, center=False, scale=False)
    for now, then in zip((S.indices, S.data, dense, labels), (*before, X, y), strict=True):
        assert_array_equal(now, then)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("fit", EVERY_FIT)
def test_frames_are_matched_by_name(frame, fit):
    given = frame(dict(zip(NAMES, X.T, strict=True)))
    model, order = fit(given, y), [3, 0, 9, 1, 2, 8, 4, 5, 7, 6]
    assert model.feature_names == tuple(NAMES)
    expected = naive.outputs(model, X)
    expected = expected[:, order] if isinstance(model, sm.Completion) else expected
    assert_allclose(naive.outputs(model, given[[NAMES[j] for j in order]]), expected)
    with pytest.raises(ValueError, match="lacks column 'a'"):
        naive.outputs(model, given[NAMES[1:]])


@pytest.mark.parametrize("dtype", [np.uint8, bool])
def test_small_integers_do_not_overflow(dtype):
    values = np.random.default_rng(0).integers(0, 2, (30, 4)) * 250
    held = np.ma.array(values.astype(dtype), mask=np.isnan(X[:30, :4]))
    clean = held.astype(float).filled(np.nan)
    assert_allclose(sm.covariance(held), sm.covariance(clean))
    assert_allclose(sm.impute(sm.complete(held), held), sm.impute(sm.complete(clean), clean))


WORDS = np.array(["pear", "fig", "apple"])
LABELS = {
    "signs": (lambda y: y - 1, "i"),
    "uint8": (lambda y: y.astype("u1"), "u"),
    "floats": (lambda y: y.astype(float), "f"),
    "booleans": (lambda y: y == 1, "b"),
    "strings": (lambda y: WORDS[y], "U"),
    "bytes": (lambda y: WORDS[y].astype("S"), "S"),
    "list": (lambda y: WORDS[y].tolist(), "U"),
    "series": (lambda y: pd.Series(WORDS[y]), "O"),
    "categorical": (lambda y: pd.Categorical(WORDS[y], [*WORDS, "unused"]), "O"),
    "integer categorical": (lambda y: pd.Series(y * 10, dtype="category"), "i"),
    "nullable": (lambda y: pd.Series(y, dtype="Int64"), "i"),
    "polars": (lambda y: pl.Series(WORDS[y], dtype=pl.Categorical), "O"),
}


@pytest.mark.parametrize(("make", "kind"), LABELS.values(), ids=LABELS)
def test_labels_come_back_as_they_went_in(make, kind):
    for fit in naive.FITS:
        predicted = sm.predict(fit(X, make(y)), X_new)
        assert predicted.dtype.kind == kind
        assert np.mean(predicted == np.asarray(make(y_new))) > 0.7


GAPS = np.arange(len(y)) % 4 == 0
MASKED = np.ma.array(np.where(GAPS, 77, y), mask=GAPS)
PARTLY_LABELLED = {
    "None": (np.where(GAPS, None, y).tolist(), "i"),
    "NaN": (np.where(GAPS, np.nan, y), "f"),
    "NaN among strings": ([np.nan if gap else str(v) for gap, v in zip(GAPS, y, strict=True)], "U"),
    "masked": (MASKED, "i"),
    "NA": (pd.Series(y, dtype="Int64").mask(GAPS), "i"),
    "categorical": (pd.Series(y, dtype="category").mask(GAPS), "i"),
    "polars": (pl.Series(np.where(GAPS, None, y).tolist()), "i"),
    "masked column": (MASKED[:, None], "i"),
    "masked rows": (list(MASKED[:, None]), "i"),
    "masked constants": (list(MASKED), "i"),
    "nested list": (np.where(GAPS, None, y)[:, None].tolist(), "i"),
    "pandas column": (pd.Series(y, dtype="Int64").mask(GAPS).to_frame(), "i"),
    "polars column": (pl.DataFrame({"y": np.where(GAPS, None, y).tolist()}), "i"),
    "arrow": (pa.chunked_array([np.where(GAPS, None, y).tolist()]), "i"),
    "arrow column": (pa.table({"y": pa.array(MASKED).dictionary_encode()}), "i"),
    "dask": (da.from_array(MASKED, 25), "i"),
    "dask column": (da.from_array(MASKED[:, None], 25), "i"),
}


@pytest.mark.parametrize(("labels", "kind"), PARTLY_LABELLED.values(), ids=PARTLY_LABELLED)
@pytest.mark.parametrize("fit", [sm.fit_rnsc, sm.fit_ppca])
def test_unlabelled_rows_are_left_out(fit, labels, kind):
    model = fit(X, labels)
    assert (model.classes.dtype.kind, len(model.classes)) == (kind, 3)
    assert_allclose(
        naive.outputs(model, X_new), naive.outputs(fit(X[~GAPS], y[~GAPS]), X_new), atol=1e-8
    )


def spoiled(value, dtype=float):
    out = X.astype(dtype)
    out[5, 3] = out[2, 7] = value
    return out


BAD_X = {
    "1-D": (X[0], ValueError, r"2-D.*\(10,\)"),
    "3-D": (X[None], ValueError, "2-D"),
    "no rows": (X[:0], ValueError, "at least one row"),
    "no columns": (X[:, :0], ValueError, "one column"),
    "infinity": (spoiled(-np.inf), ValueError, "column 3 .*infinity"),
    "sparse infinity": (naive.to_sparse(spoiled(np.inf)), ValueError, "column 3 .*infinity"),
    "named infinity": (pd.DataFrame(spoiled(np.inf), columns=NAMES), ValueError, "column 'd'"),
    "huge": (spoiled(1e200), ValueError, "too large"),
    "complex": (X.astype(complex), ValueError, "column 0 .*complex"),
    "text cell": (spoiled("1.5", object).tolist(), ValueError, "column 3 .*text.*'1.5'"),
    "complex cell": (spoiled(1j, object), ValueError, "column 3 .*complex"),
    "dict cell": (spoiled({}, object), TypeError, "column 3 .*dict"),
    "pandas dict cell": (pd.DataFrame(spoiled({}, object)), TypeError, "column '3' .*dict"),
    "ragged": ([[1.0, 2.0], [3.0]], ValueError, "differ in length"),
    "duplicates": (
        sp.coo_array(([1.0, 2.0], ([4, 4], [2, 2])), X.shape),
        ValueError,
        "row 4, column 2",
    ),
    "csr duplicates": (
        sp.csr_array(([1.0, 2.0], [2, 2], [0] + 60 * [2]), X.shape),
        ValueError,
        "duplicate",
    ),
    "wild index": (sp.csr_array(([1.0], [999], [0] + 60 * [1]), X.shape), ValueError, "damaged"),
    "lil": (naive.to_sparse(X).tolil(), TypeError, "LIL"),
    "dict": ({"a": [1.0]}, TypeError, "dict"),
    "path": ("data.csv", TypeError, "str"),
}


@pytest.mark.parametrize(("bad", "error", "message"), BAD_X.values(), ids=BAD_X)
def test_bad_tables_name_their_fault(bad, error, message):
    model, completion = sm.fit_rnsc(X, y, rank=2), sm.complete(X, penalty=3)
    calls = [lambda fit=fit: fit(bad, y) for fit in EVERY_FIT]
    calls += [lambda use=use: use(model, bad) for use in (sm.predict, sm.residuals, sm.diagnose)]
    for call in [*calls, lambda: sm.covariance(bad), lambda: sm.impute(completion, bad)]:
        with pytest.raises(error, match=message):
            call()


FRAME = pd.DataFrame(X, columns=NAMES)
NOT_NUMBERS = {
    "text": FRAME.assign(c="x", f="y"),
    "categories": FRAME.astype({"c": "category"}),
    "dates": FRAME.assign(c=pd.Timestamp(0)),
    "empty dates": FRAME.assign(c=pd.NaT),
    "durations": FRAME.assign(c=pd.Timedelta(1)),
    "polars": pl.from_pandas(FRAME.assign(c="x")),
    "arrow": pa.Table.from_pandas(FRAME.assign(c="x")),
    "dicts": FRAME.assign(c="x").to_dict("records"),
}


@pytest.mark.parametrize("bad", NOT_NUMBERS.values(), ids=NOT_NUMBERS)
def test_numeric_methods_name_the_column_and_point_to_fit(bad):
    calls = [lambda X, fit=fit: fit(X, y) for fit in (sm.fit_rnsc, sm.fit_ppca, sm.fit_mcda)]
    calls += [sm.complete, sm.covariance, partial(sm.impute, sm.complete(FRAME, penalty=3))]
    for call in calls:
        with pytest.raises(ValueError, match=r"column 'c'.* fit and fit_imputer"):
            call(bad)


BAD_Y = {
    "one class": (np.zeros(60), "only one class"),
    "no labels": ([None] * 60, "no labelled row"),
    "too few": (y[:50], "60 rows, but y has 50"),
    "fractions": (y + 0.5, "regression"),
    "2-D": (np.c_[y, y], "1-D"),
    "mixed": (["a", 1] * 30, "int and str"),
    "dates": (y.astype("datetime64[D]"), "datetime"),
}


@pytest.mark.parametrize(("bad", "message"), BAD_Y.values(), ids=BAD_Y)
@pytest.mark.parametrize("fit", naive.FITS)
def test_bad_labels_name_their_fault(fit, bad, message):
    with pytest.raises(ValueError, match=message):
        fit(X, bad)


@pytest.mark.parametrize("fit", EVERY_FIT)
def test_wrong_feature_count_and_empty_tables(fit):
    with pytest.raises(ValueError, match="9 features, but 10"):
        naive.outputs(fit(X, y), X[:, :9])
    with pytest.raises(ValueError, match="observed"):
        fit(np.full(X.shape, np.nan), y)


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        (sm.fit_rnsc, {"rank": 0}),
        (sm.fit_rnsc, {"delta": 1.5}),
        (sm.fit_rnsc, {"delta": np.nan}),
        (sm.fit_ppca, {"rank": 2.5}),
        (sm.fit_mcda, {"penalty": 0}),
        (sm.fit, {"workers": 0}),
    ],
)
def test_bad_options_are_named(fit, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit(X, y, **options)


LARGE = np.array([[5, 3], [2**53 + 1, 1], [2**60 + 2, 2]])
MIXED = [[0.5, None], [2**53 + 1, 1], [7, 2.5]]
ROUNDED = {
    "array": LARGE,
    "pandas": pd.DataFrame(LARGE),
    "polars": pl.DataFrame(LARGE),
    "csr": sp.csr_array(LARGE),
    "dask": da.from_array(LARGE, 1),
    "list": MIXED,
    "list of numbers": [[0.5, np.nan], [-(2**53) - 1, 1]],
    "masked rows": [np.ma.array([0.5, 1.0], mask=[0, 1]), np.ma.array([2**53 + 1, 1])],
    "objects": np.array(MIXED, object),
    "dask objects": da.from_array(np.array(MIXED, object), 1),
    "pandas objects": pd.DataFrame(MIXED, dtype=object),
    "pandas sparse": pd.DataFrame(LARGE).astype(pd.SparseDtype(int, 0)),
    "pandas nullable": pd.DataFrame(LARGE, dtype="UInt64"),
    "pandas arrow": pd.DataFrame(LARGE, dtype="int64[pyarrow]"),
    "arrow": pa.table({"0": LARGE[:, 0], "1": LARGE[:, 1]}),
    "polars decimal": pl.DataFrame(LARGE).cast(pl.Decimal(30, 0)),
}


@pytest.mark.parametrize("held", ROUNDED.values(), ids=ROUNDED)
def test_impute_refuses_integers_that_it_would_round(held):
    completion, out = sm.complete(X[:, :2], penalty=1), np.zeros(np.shape(held))
    for target in (None, out):
        with pytest.raises(ValueError, match=r"column .*0.* 2\*\*53"):
            np.asarray(sm.impute(completion, held, out=target))
    assert not out.any()


@pytest.mark.parametrize("hold", [list, np.array, lambda X: pd.DataFrame(X, dtype=object)])
def test_large_floats_among_small_integers_are_kept(hold):
    filled = sm.impute(sm.complete(X[:, :2], penalty=1), hold([[3, None], [1e20, 1]]))
    assert_array_equal(np.asarray(filled)[:, 0], [3, 1e20])


def test_out_may_have_a_soft_mask_and_not_a_hard_one():
    completion, held = sm.complete(X, penalty=3), np.ma.masked_invalid(X).harden_mask()
    with pytest.raises(ValueError, match="hard mask"):
        sm.impute(completion, held, out=held)
    filled = sm.impute(completion, held, out=held.soften_mask())
    assert_allclose(filled.filled(np.nan), sm.impute(completion, X))


def test_labels_count_the_empty_rows_among_those_taken():
    labels = as_labels([0, 0, 1, 1, 1, None], as_table(X[:6]))
    labels = labels.without_empty(np.array([2, 0, 2, 0, 0, 0]))
    assert labels.empty_counts.tolist() == [1, 2]
    assert labels.take(np.array([0, 2, 3, 5])).empty_counts.tolist() == [0, 1]
