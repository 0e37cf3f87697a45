import json
import os
import sys
from dataclasses import replace
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm
from subspacemiss._classifiers.blend.model import Term
from subspacemiss._classifiers.blend.scores import SCORES
from subspacemiss._classifiers.study import Study
from subspacemiss._columns.schema import read_columns
from subspacemiss._record import TAGGED
from subspacemiss._storage import files
from subspacemiss._storage.archive import read_archive, write_archive
from subspacemiss._storage.migrations import VERSION
from subspacemiss._storage.records import TAG, flatten
from subspacemiss._tuning.calibration import Calibration
from subspacemiss._tuning.sample import Sample
from subspacemiss._tuning.training import Training

X, y, X_new, _ = naive.planted_classes(60, 8)
EVERY_FIT = [*naive.FITS, lambda X, y: sm.complete(X)]
VERSION_1 = Path(__file__).parent / "fixtures/version1"
WORDS = np.array(["poire", "無花果", ""])
LABELS = [
    y - 1,
    y.astype("u1"),
    y.astype("f4"),
    y == 1,
    WORDS[y],
    WORDS[y].astype(object),
    y.astype("S"),
]
# An example may overwrite the file of the one before.
quick = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX files")


def round_trip(model, path):
    sm.save(path, model)
    loaded = sm.load(path)
    assert repr(loaded) == repr(model)
    np.testing.assert_equal(flatten(loaded), flatten(model))
    return loaded


@cache
def one_term_blends(n_classes):
    """A model for each score, whether or not tuning would keep it; and rows of every sort."""
    numbers, labels, _, _ = naive.planted_classes(500 * n_classes, 4, n_classes, observed=0.9)
    numbers[(labels == 0) & (numbers[:, 1] > np.nanmedian(numbers[labels == 0, 1])), :2] = np.nan
    frame = pd.DataFrame(numbers, columns=list("abcd"))
    frame["word"] = np.array(["ash", "elm", "oak", None])[(labels + (numbers[:, 2] > 0)) % 4]
    table, schema = read_columns(frame)
    sample = Sample(Training.read(table, labels, None), np.random.default_rng(0))
    study = Study(sample, schema.level_counts, use_unlabelled=True, ranks=True, clip=True)
    model = replace(
        sm.fit(frame[:100], labels[:100]),
        schema=schema,
        indicators=study.indicators,
        maps=study.maps,
        calibration=Calibration.constant(np.ones(1), np.zeros(n_classes)),
    )
    blends = {}
    monkeypatch = pytest.MonkeyPatch()
    for module in ("vertex", "kernel"):
        monkeypatch.setattr(f"subspacemiss._classifiers.blend.{module}._MOST_ROWS", len(frame))
    for name, score in SCORES.items():
        study.least_loss = np.inf  # So that no score gives up
        trial = score(study)[-1]
        units = "ranks" if trial.units in study.maps else trial.units
        term = Term(
            name=name, units=units, scorer=trial.refit(), inverse_temperature=1.0, weight=1.0
        )
        blends[name] = replace(model, terms=(term,))
    monkeypatch.undo()
    odd = pd.DataFrame([[1e9, -1e9, 0, None, "yew"], 5 * [None]], columns=frame.columns)
    return blends, pd.concat([frame[:20], odd.astype(frame.dtypes)])


def example(name):
    if name in SCORES or name == "two classes":
        blends, rows = one_term_blends(3 if name in SCORES else 2)
        return blends.get(name, blends["trees"]), rows
    model = sm.complete(X) if name == "complete" else getattr(sm, name)(X, y)
    return model, np.vstack([X_new[:20], np.full(8, 1e9), np.full(8, np.nan)])


EXAMPLES = [*SCORES, "two classes", "fit_rnsc", "fit_mcda", "fit_ppca", "complete"]


def nodes(tree, path=()):
    """Every part of a plain tree, with the keys that lead to it."""
    yield path, tree
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from nodes(tree[key], (*path, key))


def damaged(node):
    """What may stand in the place of an array, a number or a list."""
    if isinstance(node, np.ndarray):
        yield from (None, node[np.newaxis], node.astype("U"), node.astype(object))
        for axis, length in enumerate(node.shape):
            for size in {0, 1, max(length - 1, 0), length + 1} - {length} if length else ():
                yield node.take(np.arange(size) % length, axis)
        if node.dtype.kind in "biuf":
            with np.errstate(all="ignore"):
                others = [node.astype(dtype) for dtype in ("?", "i1", "u8", "f2", ">f8", "c16")]
            yield from others
        wrong = {"f": [np.nan, np.inf, -np.inf, 0, -1], "i": [-2, 0, 9, 2**40], "u": [0, 255]}
        for value in wrong.get(node.dtype.kind, ()) if node.size else ():
            for where in (0, -1, slice(None)):
                changed = node.copy()
                changed.flat[where] = value
                yield changed
    elif isinstance(node, list):
        yield from (None, node[:-1], node + node[-1:])
    elif isinstance(node, int | float):
        yield from (None, "1", [node], np.nan, np.inf, -np.inf)
        yield from map(type(node), (0, -1, 10**6))


@pytest.mark.parametrize("fit", EVERY_FIT)
@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.dtype))
def test_a_round_trip_changes_nothing(fit, labels, tmp_path):
    model = fit(pd.DataFrame(X, columns=list("abcdefgé")), labels)
    loaded = round_trip(model, tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert_array_equal(naive.outputs(loaded, X_new), naive.outputs(model, X_new))
    if not isinstance(model, sm.Completion):
        assert_array_equal(sm.predict(loaded, X_new), sm.predict(model, X_new), strict=True)


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.npz")), ids=lambda path: path.stem)
def test_version_1_files_give_their_old_answers(path, tmp_path):
    answers = json.loads((VERSION_1 / "expected.json").read_text())
    expected, model = answers[path.stem], round_trip(sm.load(path), tmp_path / "again")
    rows = expected.get("rows", answers["rows"])
    assert_allclose(naive.outputs(model, rows), expected["outputs"], atol=1e-5)
    if path.stem != "complete":
        assert sm.predict(model, rows).tolist() == expected["labels"]


@pytest.mark.parametrize("stem", ["fit", "fit_patterns", "fit_mcda", "fit_ppca", "complete"])
def test_version_1_files_open_whole(stem):
    model = sm.load(VERSION_1 / f"{stem}.npz")
    with np.load(VERSION_1 / f"{stem}.npz") as archive:
        old, saved = json.loads(archive["subspacemiss_header"].tobytes())["fields"], dict(archive)
    assert list(model.feature_names or []) == (old["feature_names"] or [])
    assert list(model.validation) == old["validation"]
    for name in {"error", "units", "penalty", "objective", "n_iter", "converged"} & set(old):
        assert getattr(model, name) == old[name]
    kept = [node for _, node in nodes(flatten(model)) if isinstance(node, np.ndarray)]
    for name, array in saved.items():
        if not name.endswith(("header", "reach", "holes", "sharpness", "blend")):  # Re-expressed
            assert any(
                np.array_equal(array, new, array.dtype.kind == "f")
                for new in kept
                if new.dtype == array.dtype
            ), name


def test_version_1_files_clip_what_is_beyond_their_reach():
    model = sm.load(VERSION_1 / "fit_ppca.npz")
    with np.load(VERSION_1 / "fit_ppca.npz") as archive:
        edge = archive["center"] + archive["reach"]
    assert np.isfinite(edge).any()
    rows = [np.where(np.isfinite(edge), edge + excess, 1.0) for excess in (0, 1e6)]
    assert_allclose(*sm.predict_proba(model, rows))


@quick
@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats()
        | st.text()
        | arrays(scalar_dtypes(), array_shapes(min_dims=0, min_side=0, max_side=3)),
        lambda parts: st.lists(parts) | st.dictionaries(st.text("abé-_", min_size=1), parts),
    )
)
def test_an_archive_holds_any_plain_tree(tmp_path, tree):
    write_archive(tmp_path / "tree", {"result": tree})
    with open(tmp_path / "tree", "rb") as file:
        np.testing.assert_equal(read_archive(file)[0]["result"], tree)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("fit", EVERY_FIT)
@quick
@given(data=st.data())
def test_whatever_can_be_fitted_can_be_loaded(fit, tmp_path, data):
    n, p = data.draw(st.tuples(st.integers(2, 12), st.integers(1, 4)))
    cells = data.draw(arrays(float, (n, p), elements=st.sampled_from([np.nan, 0, 1, -2.5, 1e6])))
    cells[:2, 0] = np.nan_to_num(cells[:2, 0])
    labels = np.r_[
        0, 1, data.draw(arrays(float, n - 2, elements=st.sampled_from([0, 1, 2, np.nan])))
    ]
    names = data.draw(st.lists(st.text(), min_size=p, max_size=p, unique=True))
    model = fit(pd.DataFrame(cells, columns=names), labels)
    loaded = round_trip(model, tmp_path / "model")
    assert_array_equal(naive.outputs(loaded, cells), naive.outputs(model, cells))


def test_the_header_is_strict_json(tmp_path):
    model = sm.fit([[0.0], [1.0]], ["a", "b"])
    assert np.isnan(round_trip(model, tmp_path / "model").error)
    with np.load(tmp_path / "model") as archive:
        header = json.loads(archive["subspacemiss_header"].tobytes(), parse_constant=pytest.fail)
    assert (header["version"], header["result"]["error"]) == (VERSION, {"$float": "nan"})


def test_a_renamed_class_still_loads(tmp_path, monkeypatch):
    model = sm.fit_rnsc(X, y, rank=2)
    sm.save(tmp_path / "model", model)
    monkeypatch.delitem(TAGGED, "rnsc")

    class Renamed(sm.RNSCModel, tag="rnsc"):
        pass

    for path in (VERSION_1 / "fit_rnsc.npz", tmp_path / "model"):
        loaded = sm.load(path)
        assert type(loaded) is Renamed
    assert_array_equal(sm.residuals(loaded, X_new), sm.residuals(model, X_new))


@pytest.mark.filterwarnings("ignore::subspacemiss.ConvergenceWarning")
@pytest.mark.parametrize("number", [int, np.int64, np.int32])
def test_options_may_be_any_integers(number, tmp_path):
    one, two = number(1), number(2)
    for model in (
        sm.complete(X, penalty=one, max_iter=two, max_rank=two),
        sm.fit_rnsc(X, y, rank=two, delta=one, normalize=one),
        sm.fit_mcda(X, y, penalty=two),
        sm.fit_ppca(X, y, rank=two),
    ):
        round_trip(model, tmp_path / "model")


def test_interval_classes_need_pandas_and_are_not_called_damaged(tmp_path, monkeypatch):
    round_trip(sm.fit_rnsc(X, pd.cut(y, 3), rank=2), tmp_path / "model")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="intervals; install pandas"):
        sm.load(tmp_path / "model")


@posix
def test_saving_replaces_only_regular_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    (tmp_path / "folder").mkdir()
    for name in ("pipe", "link", "folder"):
        with pytest.raises(ValueError, match="not a regular file"):
            sm.save(tmp_path / name, sm.fit_rnsc(X, y, rank=2))
    assert (tmp_path / "link").is_fifo()
    assert sorted(os.listdir(tmp_path)) == ["folder", "link", "pipe"]


@posix
def test_saving_keeps_the_owner(tmp_path):
    (path := tmp_path / "theirs").touch()
    try:
        os.chown(path, 1234, 5678)
    except OSError:
        pytest.skip("only root can give a file away")
    round_trip(sm.fit_rnsc(X, y, rank=2), path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@posix
@pytest.mark.parametrize("refusal", [PermissionError, OSError])
def test_saving_works_where_the_owner_cannot_be_kept(refusal, tmp_path, monkeypatch):
    def refuse(*_):
        raise refusal

    (tmp_path / "theirs").touch()
    monkeypatch.setattr(os, "chown", refuse)
    round_trip(sm.fit_rnsc(X, y, rank=2), tmp_path / "theirs")


@posix
def test_a_name_may_fill_the_255_bytes_that_it_is_allowed(tmp_path):
    round_trip(sm.fit_rnsc(X, y, rank=2), tmp_path / (85 * "模"))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model.npz", sm.fit_rnsc(X, y, rank=2)
    path.write_bytes(b"old")

    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("no space left")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        sm.save(path, model)
    with pytest.raises(TypeError, match="path, then a model"):
        sm.save(model, path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["model.npz"], b"old")


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    sm.save(tmp_path / "link", sm.fit_rnsc(X, y, rank=2))
    assert sm.load(tmp_path / "private").rank == 2
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_damage_is_reported_or_harmless(tmp_path):
    path, rng = tmp_path / "model.npz", np.random.default_rng(0)
    whole, expected = (VERSION_1 / "fit_rnsc.npz").read_bytes(), sm.load(VERSION_1 / "fit_rnsc.npz")
    for length in (0, 2, 100, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            sm.load(path)
    for at in rng.integers(len(whole), size=200):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        try:
            loaded = sm.load(path)
        except ValueError:
            continue
        np.testing.assert_equal(flatten(loaded), flatten(expected))


def test_foreign_and_newer_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", X=X)
    (tmp_path / "text").write_text("a,b\n1,2\n")
    for name in ("arrays.npz", "text"):
        with pytest.raises(ValueError, match="foreign"):
            sm.load(tmp_path / name)
    header = np.frombuffer(b'{"format": "subspacemiss", "version": 99}', np.uint8)
    np.savez(tmp_path / "new.npz", subspacemiss_header=header)
    with pytest.raises(ValueError, match="version 99, newer"):
        sm.load(tmp_path / "new.npz")
    with pytest.raises(FileNotFoundError):
        sm.load(tmp_path / "absent.npz")


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.npz")), ids=lambda path: path.stem)
def test_version_1_shapes_that_disagree_are_refused(path, tmp_path):
    with np.load(path) as archive:
        arrays = dict(archive)
    for name, array in arrays.items():
        if name.startswith(("validation", "subspacemiss", "digests", "positions", "classes")):
            continue
        shorter = array[
            : 0 if len(array) == 2 else -1
        ]  # One set of loadings may serve all classes.
        for wrong in (shorter, array[np.newaxis], *map(array.astype, ("f2", complex, object))):
            np.savez(tmp_path / "bad.npz", **arrays | {name: wrong})
            with pytest.raises(ValueError, match="damaged"):
                sm.load(tmp_path / "bad.npz")


def test_the_examples_hold_every_kind_of_record():
    trees = [flatten(example(name)[0]) for name in EXAMPLES]
    assert {node for path, node in nodes(trees) if path[-1:] == (TAG,)} == set(TAGGED)


@pytest.mark.parametrize("name", EXAMPLES)
def test_any_wrong_field_is_refused_or_harmless(name, tmp_path, monkeypatch):
    model, rows = example(name)
    expected = naive.outputs(model, rows)
    assert_array_equal(naive.outputs(round_trip(model, tmp_path / "model"), rows), expected)
    tree, faults = flatten(model), {}
    # Writing thousands of files would take most of the time.
    monkeypatch.setattr(files, "read_archive", lambda _: ({"version": VERSION, "result": tree}, {}))

    def load_and_use():
        try:
            loaded = sm.load(tmp_path / "model")
        except ValueError as error:
            return None if "is damaged" in str(error) else error
        repr(loaded)
        found = naive.outputs(loaded, rows)
        assert found.shape == expected.shape
        assert np.isfinite(found).all()
        assert name == "complete" or sm.predict(loaded, rows).shape == (len(rows),)

    for path, node in list(nodes(tree))[1:]:
        if name in SCORES and name != "trees" and path[0] != "terms":
            continue  # The blends have all else in common.
        parent = reduce(getitem, path[:-1], tree)
        for parent[path[-1]] in damaged(node):
            try:
                assert not load_and_use()
            except Exception as error:
                faults[path] = error, parent[path[-1]]
        parent[path[-1]] = node
    assert not faults, "\n".join(f"{path}: {fault!r:.200}" for path, fault in faults.items())
