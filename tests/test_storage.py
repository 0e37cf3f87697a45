import json
import os
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import subspacemiss as sm
from subspacemiss._storage.records import flatten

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


@pytest.mark.parametrize("fit", EVERY_FIT)
@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.dtype))
def test_a_round_trip_changes_nothing(fit, labels, tmp_path):
    model = fit(pd.DataFrame(X, columns=list("abcdefgé")), labels)
    sm.save(tmp_path / "model", model)
    loaded = sm.load(tmp_path / "model")
    assert (os.listdir(tmp_path), repr(loaded)) == (["model"], repr(model))
    assert_array_equal(naive.outputs(loaded, X_new), naive.outputs(model, X_new))
    np.testing.assert_equal(flatten(loaded), flatten(model))
    if not isinstance(model, sm.Completion):
        assert_array_equal(sm.predict(loaded, X_new), sm.predict(model, X_new), strict=True)


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.npz")), ids=lambda path: path.stem)
def test_version_1_files_give_their_old_answers(path):
    answers = json.loads((VERSION_1 / "expected.json").read_text())
    expected, model = answers[path.stem], sm.load(path)
    rows = expected.get("rows", answers["rows"])
    assert_allclose(naive.outputs(model, rows), expected["outputs"], atol=1e-5)
    if path.stem != "complete":
        assert sm.predict(model, rows).tolist() == expected["labels"]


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
def test_shapes_that_disagree_are_refused(path, tmp_path):
    with np.load(path) as archive:
        arrays = dict(archive)
    for name, array in arrays.items():
        if name.startswith(("validation", "subspacemiss", "digests", "positions", "classes")):
            continue
        for wrong in (array[:-1], array[np.newaxis], *map(array.astype, ("f2", complex, object))):
            np.savez(tmp_path / "bad.npz", **arrays | {name: wrong})
            with pytest.raises(ValueError, match="damaged"):
                sm.load(tmp_path / "bad.npz")
