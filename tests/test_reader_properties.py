"""Whatever holds a table, the readers give its cells."""

import dask.array as da
import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from cells import cells, dense
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from subspacemiss._columns.schema import read_columns
from subspacemiss._data.labels import UNLABELLED, read_labels
from subspacemiss._data.read import as_table
from subspacemiss._data.stores import slabs

quick = settings(derandomize=True, deadline=None, database=None, max_examples=40)
matrices = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=7),
    elements=st.just(np.nan) | st.floats(-1e100, 1e100),
)


def masked(X):
    return np.ma.array(np.where(np.isnan(X), np.inf, X), mask=np.isnan(X))


HOLDERS = [
    np.asfortranarray,
    masked,
    naive.to_sparse,
    pd.DataFrame,
    lambda X: np.where(np.isnan(X), None, X).tolist(),
    lambda X: list(masked(X)),
    lambda X: da.from_array(masked(X), (3, 2)),
    lambda X: pd.DataFrame(X).astype("Float64"),
    lambda X: pl.DataFrame(X, orient="row").fill_nan(None),
    lambda X: pa.Table.from_pandas(pd.DataFrame(X)),
    lambda X: pd.DataFrame(X).to_dict("records"),
]


@quick
@given(matrices, st.integers(1, 2**20))
def test_blocks_and_fills_give_the_cells(X, scratch):
    for hold in HOLDERS:
        table = as_table(hold(X))
        assert_array_equal(np.vstack([dense(block) for _, block in table.blocks(scratch)]), X)
        assert_array_equal(table.fill(dense, np.empty(X.shape), scratch), X)


@quick
@given(st.lists(st.none() | st.text("ab ", max_size=3), min_size=1), st.randoms())
def test_levels_depend_on_neither_the_container_nor_the_order(texts, random):
    words = [" ".join((text or "").split()) for text in texts]
    levels = sorted(
        {w for w in words if w and words.count(w) > 1}, key=lambda w: (-words.count(w), w)
    )
    codes = [levels.index(w) if w in levels else len(levels) if w else np.nan for w in words]
    _, shuffled = read_columns([{"a": text} for text in random.sample(texts, len(texts))])
    for X in (
        pd.DataFrame({"a": texts}),
        pd.DataFrame({"a": texts}, dtype="category"),
        pl.DataFrame({"a": texts}),
        pa.table({"a": texts}),
        [[text] for text in texts],
    ):
        table, schema = read_columns(X)
        assert schema.levels == shuffled.levels == (tuple(levels),)
        assert_array_equal(cells(table)[:, 0], codes)
        assert_array_equal(cells(shuffled.read(X))[:, 0], codes)


@quick
@given(st.datetimes())
def test_a_moment_is_the_same_number_in_every_container(moment):
    expected = cells(read_columns(np.array([[moment]], "M8[us]"))[0])
    for X in (
        [[moment]],
        [[moment.isoformat()]],
        pl.DataFrame([[moment]]),
        pa.table({"a": [moment]}),
    ):
        assert_array_equal(cells(read_columns(X)[0]), expected)


@quick
@given(st.lists(st.integers(0, 9), min_size=1).filter(sum), st.integers(1, 20))
def test_slabs_cover_the_rows_and_split_no_chunk(heights, step):
    spans = list(slabs(da.empty((sum(heights), 2), chunks=(tuple(heights), 1)), step))
    assert [span.start for span in spans] + [sum(heights)] == [0] + [span.stop for span in spans]
    assert {span.stop for span in spans} <= set(np.cumsum(heights))
    assert all(0 < span.stop - span.start <= max(step, *heights) for span in spans)


@quick
@given(
    st.sampled_from([st.integers(-5, 5), st.text("abAB ", max_size=2), st.booleans()]).flatmap(
        lambda labels: st.lists(st.none() | labels, min_size=1)
    )
)
def test_labels_decode_to_what_was_given(y):
    for held in (y, [[label] for label in y], pd.Series(y, dtype=object), pl.Series(y)):
        labels = read_labels(held, len(y))
        classes = labels.classes.tolist()
        assert classes == sorted(set(y) - {None})
        assert [None if code == UNLABELLED else classes[code] for code in labels.codes] == y
