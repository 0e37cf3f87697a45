import os

import pytest

# The tests alternate NumPy's BLAS with the kernels, and its idle threads would slow both.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def small_sample(monkeypatch):
    """The rows of the tuning sample, cut down so that a small table is larger than it."""
    monkeypatch.setattr("subspacemiss._tuning.sample._SAMPLE_ROWS", 400)
    return 400
