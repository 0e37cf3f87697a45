"""A pass reads each chunk of a store once, writes each once, and keeps the store's mask."""

import warnings
from collections import Counter

import dask
import dask.array as da
import h5py
import naive
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm
from subspacemiss import _limits, estimators
from subspacemiss._data import table
from subspacemiss._data.read import as_table

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "numpy.ndarray size changed")
    import netCDF4

X, y, _, _ = naive.planted_classes(600, 10)
MASKED = np.ma.array(np.nan_to_num(X, nan=-999), mask=np.isnan(X))
CHUNKS = (250, 4)
BANDS = [(0, 250), (250, 500), (500, 600)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 70)


@pytest.fixture(scope="module")
def completion():
    return sm.complete(X, penalty=5)


@pytest.fixture
def netcdf(tmp_path):
    with netCDF4.Dataset(tmp_path / "X.nc", "w") as file:
        file.createDimension("row", len(X))
        file.createDimension("column", X.shape[1])
        file.createVariable("X", "f8", ("row", "column"), chunksizes=CHUNKS, fill_value=-999)
        file.createVariable("y", "i4", ("row",), fill_value=-9)
        file["X"][:], file["y"][10:] = MASKED, y[10:]
    with netCDF4.Dataset(tmp_path / "X.nc") as file:
        yield file


@pytest.fixture(params=["hdf5", "zarr", "netcdf", "xarray", "xarray over dask"])
def store(request, netcdf, tmp_path):
    with (
        h5py.File(tmp_path / "X.h5", "w") as file,
        xr.open_dataset(tmp_path / "X.nc", engine="netcdf4") as dataset,
    ):
        yield {
            "hdf5": file.create_dataset("X", data=X, chunks=CHUNKS),
            "zarr": zarr.array(X, chunks=CHUNKS),
            "netcdf": netcdf["X"],
            "xarray": dataset["X"],
            "xarray over dask": xr.DataArray(da.from_array(MASKED, CHUNKS)),
        }[request.param]


def record(monkeypatch, kind, method):
    """The spans of rows that `method` is given from now on."""
    spans, original = [], getattr(kind, method)

    def recorded(self, rows, *args):
        spans.append((rows.start, rows.stop))
        return original(self, rows, *args)

    monkeypatch.setattr(kind, method, recorded)
    return spans


def test_a_pass_reads_each_band_of_chunks_once(store, completion, monkeypatch):
    expected, held = sm.impute(completion, X), as_table(store)
    reads = record(monkeypatch, type(held), "_slab")
    assert max(len(block) for _, block in held.blocks()) == 7
    assert reads == BANDS
    assert_allclose(sm.impute(completion, store), expected)


@pytest.mark.parametrize("chunks", [(600, 2), CHUNKS, ((3, 2, 0, 400, 195), (10,))])
def test_a_pass_computes_each_dask_chunk_once(chunks, completion):
    calls = Counter()

    def count(chunk, block_id=None):
        calls[block_id] += bool(chunk.size)
        return chunk

    lazy = da.from_array(X, chunks).map_blocks(count, meta=X[:0])
    jobs = [
        (1, lambda: sm.complete(lazy, penalty=50)),
        (1, lambda: sm.covariance(lazy, center=False)),
        (1, lambda: sm.impute(completion, lazy).compute()),
        (1, lambda: as_table(lazy).take(np.arange(0, 600, 7))),
        (2, lambda: sm.impute(completion, lazy, out=np.empty(X.shape))),
    ]
    with dask.config.set({"array.chunk-size": "8KiB", "scheduler": "synchronous"}):
        for passes, job in jobs:
            calls.clear()
            job()
            assert set(calls.values()) - {0} == {passes}


@pytest.mark.parametrize("in_place", [False, True])
def test_each_band_of_out_is_written_once(in_place, completion, monkeypatch):
    out = zarr.array(X, chunks=CHUNKS)
    writes = record(monkeypatch, type(out), "__setitem__")
    sm.impute(completion, out if in_place else X, out=out)
    assert writes == BANDS
    assert_allclose(out[:], sm.impute(completion, X))


@pytest.mark.skipif(not hasattr(zarr, "create_array"), reason="shards came with Zarr 3")
def test_each_shard_of_out_is_written_once(completion, monkeypatch):
    out = zarr.create_array({}, shape=X.shape, dtype="f8", chunks=(50, 10), shards=(250, 10))
    writes = record(monkeypatch, type(out), "__setitem__")
    sm.impute(completion, X, out=out)
    assert writes == BANDS


def test_chunks_too_tall_for_memory_are_read_in_parts(monkeypatch):
    monkeypatch.setattr(_limits, "_TRIVIAL_BYTES", 0)
    monkeypatch.setattr(_limits, "memory_limit", lambda: _limits._BUFFER_SHARE * X[:250].nbytes)
    store = zarr.array(X, chunks=(600, 1))
    reads = record(monkeypatch, type(store), "__getitem__")
    assert_array_equal(as_table(store).entry_counts(), MASKED.count(axis=1))
    assert reads == BANDS


def test_netcdf_masks_reach_functions_and_wrappers(netcdf):
    expected = sm.fit_rnsc(X[10:], y[10:], rank=2)
    wrapper = estimators.RNSCClassifier(rank=2).fit(netcdf["X"], netcdf["y"])
    for model in (wrapper.model_, sm.fit_rnsc(netcdf["X"], netcdf["y"], rank=2)):
        assert_allclose(sm.residuals(model, netcdf["X"]), sm.residuals(expected, X), atol=1e-12)
    assert wrapper.score(netcdf["X"], netcdf["y"]) == wrapper.score(X[10:], y[10:])
