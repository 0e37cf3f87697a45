"""Dask gives the in-memory result, on a cluster of worker processes."""

import os
import signal

import dask.array as da
import naive
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm
from subspacemiss._tuning import sample

X, y, X_new, _ = naive.planted_classes(400, 20, shift=0.4)
X, y = X[np.argsort(y)], np.sort(y)  # Most chunks hold one class.
CHUNKS = {"uneven": ((1, 150, 0, 49, 120, 80), (20,)), "both axes": (90, 7)}
# A cluster leaves sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 200)  # So that EM makes its passes on the workers.


@pytest.mark.parametrize("chunks", CHUNKS.values(), ids=CHUNKS)
@pytest.mark.parametrize("fit", [*naive.FITS, lambda X, y: sm.complete(X)])
def test_fits_and_lazy_results(fit, chunks):
    model, expected = fit(da.from_array(X, chunks), da.from_array(y, 70)), fit(X, y)
    lazy = da.from_array(X_new, chunks)
    found = (
        sm.impute(model, lazy) if isinstance(model, sm.Completion) else naive.outputs(model, lazy)
    )
    assert isinstance(found, da.Array)
    assert_allclose(found.compute(), naive.outputs(expected, X_new), atol=1e-5)
    if not isinstance(model, sm.Completion):
        assert_array_equal(
            sm.predict(model, lazy).compute(), sm.predict(expected, X_new), strict=True
        )


def test_covariance_diagnose_and_out():
    lazy = da.from_array(X, CHUNKS["uneven"])
    assert_allclose(sm.covariance(da.ma.masked_invalid(lazy)), sm.covariance(X))
    assert str(sm.diagnose(sm.fit_rnsc(lazy, y, rank=2), lazy)) == str(
        sm.diagnose(sm.fit_rnsc(X, y, rank=2), X)
    )
    completion = sm.complete(X)
    assert_allclose(sm.impute(completion, lazy, out=np.empty(X.shape)), sm.impute(completion, X))


def test_bad_input_names_its_fault():
    lazy = da.from_array(np.where(np.arange(20) == 3, np.inf, X), 100)
    with pytest.raises(ValueError, match="column 3"):
        sm.fit_rnsc(lazy, y, rank=2)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        sm.covariance(lazy[lazy[:, 0] > 0])


def test_a_worker_may_die_during_a_fit(tmp_path):
    def die_once(chunk, block_id=None):
        if block_id[0] == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    model = sm.fit_rnsc(da.from_array(X, (50, 20)).map_blocks(die_once, meta=X[:0]), y, rank=3)
    assert (tmp_path / "died").exists()
    assert_allclose(sm.residuals(model, X_new), sm.residuals(sm.fit_rnsc(X, y, rank=3), X_new))


def test_chunks_that_belie_their_shape_are_refused():
    wider = da.from_array(X, (100, -1)).map_blocks(np.tile, (1, 50), dtype=float)
    with pytest.raises(ValueError, match=r"shape \(100, 1000\), where X declares \(100, 20\)"):
        sm.covariance(wider)
