"""Streaming functions hold a few blocks, however long the table is."""

import tracemalloc

import naive
import numpy as np
import pytest

import subspacemiss as sm
from subspacemiss._tuning import sample


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "job",
    [
        lambda X, y: sm.predict(sm.fit_rnsc(X, y, rank=3), X),
        lambda X, y: sm.predict(sm.fit(X, y), X),
        lambda X, y: sm.covariance(X),
    ],
)
def test_peak_memory_does_not_follow_the_rows(job, monkeypatch):
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 500)
    X, y, _, _ = naive.planted_classes(1000, 200, observed=0.2)
    short, long = [(np.tile(X.astype("f4"), (n, 1)), np.tile(y, n)) for n in (15, 90)]
    job(*short)
    # Labels and results take some bytes for each row; a mask would take 200.
    assert peak_bytes(lambda: job(*long)) - peak_bytes(lambda: job(*short)) < 60 * 75_000
