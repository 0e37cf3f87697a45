"""Columns of any kind give the same table in every container, in training and later."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, timezone

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cells import cells
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm
from subspacemiss._columns.schema import read_columns
from subspacemiss._data import table as tables

DAY = 86_400
COLUMNS = {
    "ward": ["South", "North", None, "North", "South", "East", "West", "West", "West"],
    "dose": [0.5, None, 1, 2, 3, 4, 5, 6, 7.5],
    "smoker": [True, False, None, *3 * [True, False]],
    "seen": [None, *(datetime(1970, 1, day) for day in range(1, 9))],
    "stay": [*(timedelta(hours=hours) for hours in range(8)), None],
    "note": 9 * [None],
}
EXPECTED = np.array(
    [
        [2, 1, nan, 1, 2, 3, 0, 0, 0],
        [0.5, nan, 1, 2, 3, 4, 5, 6, 7.5],
        [1, 0, nan, *3 * [1, 0]],
        [nan, *DAY * np.arange(8)],
        [*3600 * np.arange(8), nan],
        9 * [nan],
    ]
).T
ROWS = list(zip(*COLUMNS.values(), strict=True))
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
FRAME, ARROW = pd.DataFrame(COLUMNS), pa.table(COLUMNS)
WARDS = ["unused", "East", "South", "North", "West"]
CONTAINERS = {
    "pandas": FRAME,
    "pandas objects": pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": FRAME.convert_dtypes(),
    "pandas categorical": FRAME.astype(
        {"ward": pd.CategoricalDtype(WARDS), "smoker": "category", "note": "category"}
    ),
    "pandas arrow": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame(COLUMNS),
    "polars categorical": pl.DataFrame(COLUMNS).cast({"ward": pl.Categorical, "note": pl.String}),
    "polars enum": pl.DataFrame(COLUMNS).cast({"ward": pl.Enum(WARDS), "seen": pl.Date}),
    "arrow": ARROW,
    "arrow batch": ARROW.to_batches()[0],
    "arrow views": pl.DataFrame(COLUMNS).to_arrow(compat_level=pl.CompatLevel.newest()),
    "arrow chunks": pa.concat_tables(
        part.set_column(0, "ward", part["ward"].dictionary_encode())
        for part in (ARROW[:4], ARROW[4:])
    ),
    "dicts": RECORDS,
    "lists": ROWS,
    "objects": np.array(ROWS, object),
    "masked": np.ma.array(
        np.where(np.isnan(EXPECTED), "junk", np.array(ROWS)), mask=np.isnan(EXPECTED)
    ),
}


def read(values, dtype=None):
    """One column's numbers, and its schema."""
    table, schema = read_columns(pd.DataFrame({"x": pd.Series(values, dtype=dtype)}))
    return cells(table)[:, 0], schema


def later(schema, values, dtype=None):
    return cells(schema.read(pd.DataFrame({"x": pd.Series(values, dtype=dtype)})))[:, 0]


@pytest.mark.parametrize("X", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("block_cells", [2**20, 1])
def test_every_container_gives_the_same_table(X, block_cells, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CELLS", block_cells)
    table, schema = read_columns(X)
    assert_array_equal(cells(table), EXPECTED)
    kinds = ["levels", "number", "boolean", "date", "duration", "empty"]
    assert list(map(schema.kind, range(6))) == kinds
    assert schema.levels[0] == ("West", "North", "South")
    assert schema.level_counts.tolist() == [3, -1, -1, -1, -1, -1]
    fitted = read_columns(FRAME)[1]
    assert_array_equal(cells(fitted.read(X)), EXPECTED)
    for i in range(9):
        assert_array_equal(cells(fitted.read(X[i : i + 1]))[0], EXPECTED[i])


@pytest.mark.parametrize("dtype", ["U", "S"])
def test_arrays_of_strings(dtype):
    table, schema = read_columns(np.array([["a", "x"], ["a", ""], ["b", "x"]], dtype))
    assert_array_equal(cells(table), [[0, 0], [0, nan], [1, 0]])
    assert schema.levels == (("a",), ("x",))


def test_names_and_rare_levels_are_not_kept():
    codes, schema = read([f"P-{i}" for i in range(50)])
    assert (schema.level_counts[0], set(codes)) == (0, {0})
    codes, schema = read([f"L{i:03}" for i in range(300)] * 2 + ["L299"])
    assert schema.levels[0] == ("L299", *(f"L{i:03}" for i in range(249)))
    assert codes[[0, 248, 249, 299]].tolist() == [1, 249, 250, 0]


def test_spaces_case_and_blanks():
    codes, schema = read(["New York", " New  York\xa0", "aa", "aa ", "Aa", "Aa", "", " "])
    assert schema.levels[0] == ("Aa", "New York", "aa")
    assert_array_equal(codes, [1, 1, 2, 2, 0, 0, nan, nan])
    assert_array_equal(later(schema, [" new york", "AA", "aa", "Oslo", ""]), [1, 3, 2, 3, nan])


def test_accents_are_the_same_however_they_are_encoded():
    assert read(["Z\xfcrich", "Zu\u0308rich"])[1].levels[0] == ("Z\xfcrich",)


def test_words_that_differ_in_case_stay_distinct_with_a_warning():
    with pytest.warns(UserWarning, match="'x'.*'MALE' and 'male'.*letter case"):
        assert read(2 * ["MALE", "male"])[1].levels[0] == ("MALE", "male")
    assert read(["MALE", "male", "male"])[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize("twin", ["Adelie ", "adelie"])
def test_labels_that_look_alike_stay_distinct_with_a_warning(twin):
    with pytest.warns(UserWarning, match=f"y holds 'Adelie' and '{twin}'"):
        assert len(sm.fit_rnsc(np.eye(2), ["Adelie", twin], rank=1).classes) == 2


@pytest.mark.parametrize("mark", ["?", ".", "-", "n/a", "NA", "#N/A", "nan", " ? "])
def test_marks_for_a_gap(mark):
    codes, schema = read(["yes", "yes", mark, mark])
    assert_array_equal(codes, [0, 0, nan, nan])
    assert_array_equal(later(schema, [mark]), [nan])
    assert read([mark, mark])[1].kind(0) == "empty"


@pytest.mark.parametrize("levels", [("+", "-"), ("EU", "NA"), ("None", "Some")])
def test_marks_that_are_levels(levels):
    codes, schema = read(2 * levels)
    assert (schema.levels[0], codes.tolist()) == (levels, [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1.5", "2", "?"], "?"),
        ([1.5, 2, "?"], "?"),
        (["1.5", "<0.5", "<0.5", ">9"], "<0.5"),
        (["1,5", "2,25"], "1,5"),
        (["950", "1,200.5"], "1,200.5"),
        (["950", "1\xa0200"], "1 200"),
        (["0.1", "0.2", *8 * ["n.d."]], "n.d."),
        (["12%", "3.5%"], "12%"),
        (["$12", "($3.50)"], "$12"),
        (["3", "−4"], "−4"),
        ([f"{i} kg" for i in range(30)], "0 kg"),
        (["7", "8", ""], "7"),
    ],
)
def test_numbers_read_as_text_are_refused(values, shown):
    for attempt in (read, lambda values: later(read([1.0])[1], values)):
        with pytest.raises(ValueError, match="column 'x'") as refusal:
            attempt(values)
        assert repr(shown) in str(refusal.value)


@pytest.mark.parametrize(
    "levels",
    [
        ["A1", "A2", "B1"],
        ["1st", "2nd", "3rd"],
        ["low", "high", "3"],
        ["<30", "30-50", ">50"],
        ["5 mg", "10 mg"],
        [*map(str, range(20)), *"ABCDEFGH"],
    ],
)
def test_text_with_digits_has_levels(levels):
    assert read(2 * levels)[1].levels[0] == tuple(sorted(levels))


def test_a_categorical_dtype_makes_digits_into_levels():
    for values in ([10, 10, 2, 2, None], ["10", "10", "2", "2", None]):
        codes, schema = read(values, "category")
        assert_array_equal(codes, [0, 0, 1, 1, nan])
        assert_array_equal(later(schema, [2.0, 10.0, 7.0, nan]), [1, 0, 2, nan])
        assert_array_equal(later(schema, ["2"]), [1])
        assert_array_equal(cells(schema.read(np.array([[2], [10]]))), [[1], [0]])


def test_blanks_among_numbers_are_gaps():
    assert_array_equal(read([1.5, "", 2, " "])[0], [1.5, nan, 2, nan])


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([True, False], bool),
        ([True, False, None], "boolean"),
        ([True, False, nan], object),
        (["TRUE", " false", "?"], None),
    ],
)
def test_booleans(values, dtype):
    codes, schema = read(values, dtype)
    assert (schema.kind(0), schema.level_counts[0]) == ("boolean", -1)
    for found in (codes, later(schema, [1, 0, None]), later(schema, ["True", "False", ""])):
        assert_array_equal(found, [1, 0, nan][: len(found)])


def test_booleans_in_arrays_and_lists():
    assert read_columns(np.eye(2, dtype=bool))[1].kinds == ("boolean", "boolean")
    assert read_columns([[True, 1.5], [False, 2]])[1].positions == (0,)


def test_a_moment_is_one_number():
    moment = datetime(2024, 3, 31, 1, 30, 0, 123_000, UTC)
    series = pd.Series([moment, None])
    expected = [moment.timestamp(), nan]
    for values in (
        *(series.dt.as_unit(unit) for unit in ("ms", "us", "ns")),
        series.dt.tz_convert("Asia/Tokyo"),
        series.dt.tz_convert("Asia/Tokyo").astype(object),
        series.dt.tz_localize(None),
        pd.Series([moment.astimezone(timezone(timedelta(hours=-5))), None], dtype=object),
        pd.Series(["2024-03-31T03:30:00.123+02:00", "?"]),
    ):
        assert_array_equal(read(values)[0], expected)
    zoned = pd.DataFrame({"x": series.dt.tz_convert("Asia/Tokyo")})
    for X in (pl.from_pandas(zoned), pa.Table.from_pandas(zoned)):
        assert_array_equal(cells(read_columns(X)[0])[:, 0], expected)


def test_days_periods_and_times_of_day():
    for day in (date(1969, 12, 1), np.datetime64("1969-12"), pd.Period("1969-12"), "1969-12-01"):
        assert read([day])[0] == [-31 * DAY]
    for X in (
        [[date(1970, 1, 2), time(0, 1)]],
        *(hold({"a": [date(1970, 1, 2)], "b": [time(0, 1)]}) for hold in (pl.DataFrame, pa.table)),
    ):
        assert_array_equal(cells(read_columns(X)[0]), [[DAY, 60]])


@pytest.mark.parametrize("odd", ["01/02/2024", "1.2.24", "3 Feb 2024", "Feb 3, 2024", "2024-02-30"])
def test_dates_in_other_forms_are_refused(odd):
    for values in ([odd], ["2024-01-01", "2024-01-02", odd]):
        with pytest.raises(ValueError, match=f"column 'x'.*'{odd}'.*to_datetime"):
            read(values)


def test_a_column_that_is_empty_on_one_side():
    for values in (["a", "a"], [date(2024, 1, 1)], [True], [timedelta(1)], [1.5]):
        for dtype in (float, object, "string"):
            assert_array_equal(later(read(values)[1], [None], dtype), [nan])
            if values[0] not in (True, 1.5):
                assert_array_equal(later(read([None], dtype)[1], values[:1]), [nan])
    assert later(read([nan])[1], [1.5]) == [1.5]
    assert_array_equal(cells(read_columns(np.array([[1, nan]]))[1].read([[1, "a"]])), [[1, nan]])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ("a", 1),
        ("a", date.min),
        (date.min, 5),
        (timedelta(1), date.min),
        (timedelta(1), "a"),
        (True, "maybe"),
    ],
)
def test_a_later_column_of_another_kind_is_refused(fitted, given):
    with pytest.raises(ValueError, match=r"column 'x' .*was fitted as"):
        later(read([fitted, fitted])[1], [given])


def test_a_lazy_array_cannot_hold_levels():
    with pytest.raises(ValueError, match=r"column 'x'.*pass a frame"):
        read(["a", "a"])[1].read(da.ones((2, 1)))


def test_missing_and_repeated_columns():
    schema = read_columns(FRAME)[1]
    for X in (FRAME.drop(columns="dose"), ARROW.drop_columns("dose"), [{"Dose ": 1}]):
        with pytest.raises(ValueError, match="lacks column 'dose'"):
            schema.read(X)
    assert_array_equal(cells(schema.read([{"dose": 1}, {}])), [[nan, 1, *4 * [nan]], 6 * [nan]])
    with pytest.raises(ValueError, match="'dose' is repeated"):
        schema.read(FRAME[[*FRAME, "dose"]])
    with pytest.raises(ValueError, match="no names"):
        read_columns(ROWS)[1].read(RECORDS)
    with pytest.raises(TypeError, match="row 1 of X is a tuple"):
        schema.read([RECORDS[0], ROWS[0]])


@pytest.mark.parametrize(
    ("hold", "release"),
    [
        (lambda X: pd.DataFrame(X, index=[7, 7]), lambda X: X.to_dict("list")),
        (pl.DataFrame, lambda X: X.to_dict(as_series=False)),
        (pa.table, pa.Table.to_pydict),
        (pa.RecordBatch.from_pydict, pa.RecordBatch.to_pydict),
        (lambda X: pl.DataFrame(X).to_dicts(), lambda X: pd.DataFrame(X).to_dict("list")),
    ],
)
def test_extra_columns_are_ignored_and_handed_back(hold, release):
    training = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [2.0, 4, 6, 8]})
    given = {"id": [2**60 + 1, 5], "b": [5.0, None], "tags": [["x"], []], "a": [None, 1.5]}
    bare, X = [[None, 5.0], [1.5, None]], hold(given)
    completion, model = sm.complete(training, penalty=0.1), sm.fit_rnsc(training, [0, 0, 1, 1])
    filled, (a, b) = sm.impute(completion, X), sm.impute(completion, bare).T.tolist()
    assert type(filled) is type(X)
    assert list(release(filled).items()) == list((given | {"a": a, "b": b}).items())
    assert_array_equal(sm.impute(completion, X, out=np.empty((2, 2))).T, [b, a])
    assert_array_equal(sm.residuals(model, X), sm.residuals(model, bare))


def test_an_index_in_another_order_is_refused():
    X, y = pd.DataFrame(np.eye(4)), pd.Series([0, 0, 1, 1])
    for labels in (y, y.to_frame()):
        with pytest.raises(ValueError, match=r"y\.loc\[X\.index\].*y\.to_numpy\(\)"):
            sm.fit_rnsc(X[::-1], labels, rank=1)
    for frame, labels in [(X[::-1], y[::-1]), (X.set_axis(list("abcd")), y), (X[::-1], y.values)]:
        assert sm.fit_rnsc(frame, labels, rank=1).classes.tolist() == [0, 1]


@pytest.mark.parametrize("edges", [[-1, 2, 10, 20], [-np.inf, 2.5, 10, np.inf]])
def test_levels_and_interval_labels_are_saved(edges, tmp_path):
    X, y = pd.concat(2 * [FRAME], ignore_index=True), pd.cut([nan, *range(17)], edges)
    model = sm.fit(X, y)
    sm.save(tmp_path / "model.npz", model)
    loaded = sm.load(tmp_path / "model.npz")
    assert loaded.classes.tolist() == model.classes.tolist() == y.categories.tolist()
    assert_array_equal(cells(loaded.schema.read(X)), cells(read_columns(X)[0]))
    assert_allclose(sm.predict_proba(loaded, RECORDS), sm.predict_proba(model, FRAME))
    assert_array_equal(sm.predict(loaded, X), sm.predict(model, X))


@pytest.mark.parametrize(
    "damage",
    [
        {"names": ("x", "y")},
        {"positions": (1,)},
        {"positions": (-1,)},
        {"kinds": ()},
        {"kinds": ("colour",)},
        {"kinds": ("date",)},
        {"levels": (("a", "a"),)},
        {"levels": (("",),)},
        {"levels": (tuple(map(str, range(251))),)},
    ],
)
def test_a_damaged_schema_is_refused(damage):
    with pytest.raises(ValueError, match=r"column|names"):
        replace(read(["a", "a"])[1], **damage)._check()


def test_reading_imports_no_frame_library():
    job = """if True:
        import datetime, sys
        from subspacemiss._columns.schema import read_columns
        X = [{"a": "x", "b": datetime.date.today(), "c": True}]
        read_columns(X)[1].read(X)
        assert not {"pandas", "polars", "pyarrow"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", job], check=True)
