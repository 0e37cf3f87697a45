"""A tree of dicts, lists, arrays and scalars, as an `.npz` with a JSON header and no pickle."""

import json
import math
import os
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._data.labels import classes_from_text, classes_to_text
from .._types import Array

_FORMAT, _HEADER = "subspacemiss", "subspacemiss_header"


def write_archive(path: str | os.PathLike[str], tree: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}
    header = json.dumps({"format": _FORMAT, **_encode(tree, "", arrays)}, allow_nan=False)
    arrays[_HEADER] = np.frombuffer(header.encode(), np.uint8)
    with _replacing(Path(path).resolve()) as file:
        np.savez(file, **arrays)


def read_archive(file: BinaryIO) -> tuple[dict[str, Any], dict[str, Array]]:
    """The tree, and every array by its name. Both are empty if the file is not ours."""
    if not b"PK\x03\x04".startswith(file.read(4)):
        return {}, {}
    with zipfile.ZipFile(file) as archive:
        if f"{_HEADER}.npy" not in archive.namelist():
            return {}, {}
        # Check the sums first: a damaged shape could ask for any amount of memory.
        if name := archive.testzip():
            raise ValueError(f"{name} fails its checksum")
        arrays = {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
            for name in archive.namelist()
        }
    header = arrays.pop(_HEADER).tobytes()
    tree = json.loads(header, object_hook=lambda node: _decode(node, arrays))
    return (tree, arrays) if tree["format"] == _FORMAT else ({}, {})


def _encode(node: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Move the arrays into `arrays`, and return the rest in a form that JSON takes."""
    if isinstance(node, dict):
        return {key: _encode(value, f"{path}.{key}", arrays) for key, value in node.items()}
    if isinstance(node, list):
        return [_encode(value, f"{path}.{i}", arrays) for i, value in enumerate(node)]
    if isinstance(node, np.ndarray):
        if node.dtype == object:  # NumPy would pickle it.
            return {"$strings": classes_to_text(node)}
        arrays[path[1:]] = node
        return {"$array": path[1:]}
    if isinstance(node, float) and not math.isfinite(node):
        return {"$float": str(node)}
    return node


def _decode(node: dict[str, Any], arrays: dict[str, Array]) -> Any:
    match node:
        case {"$array": name}:
            return arrays[name]
        case {"$strings": strings}:
            try:
                return classes_from_text(strings)
            except ImportError as error:
                raise ImportError("this model's classes are intervals; install pandas") from error
        case {"$float": text}:
            return float(text)
    return node


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """A file beside `target` that takes its place, mode and owner once it is written whole."""
    old = target.stat() if target.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise ValueError(f"{target} is not a regular file, and saving would replace it")
    draft = target.parent.resolve(strict=True) / f".subspacemiss-{os.urandom(8).hex()}.tmp"
    try:
        with draft.open("xb") as file:
            if old and hasattr(os, "chown"):
                # Only root may give a file away, and some file systems know no owners at all.
                for owner in (-1, old.st_uid):
                    with suppress(OSError):
                        os.chown(draft, owner, old.st_gid)
            if old:
                draft.chmod(stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
