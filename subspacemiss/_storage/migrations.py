"""Bring the plain tree of an older format up to date. No class of the package is needed here."""

from typing import Any

import numpy as np

from .._types import Array
from .records import TAG

VERSION = 2

Tree = dict[str, Any]


def migrate(header: Tree, arrays: dict[str, Array]) -> Tree:
    """The result that a file holds, in today's format."""
    if header["version"] == 1:
        return _from_version_1(header["kind"], _nest(header["fields"], arrays))
    if header["version"] != VERSION:
        raise ValueError(f"there is no format version {header['version']}")
    return header["result"]


def _nest(fields: Tree, arrays: dict[str, Array]) -> Tree:
    """Version 1 has no references: an array's name is its place among the fields."""
    for path, array in arrays.items():
        parent, _, name = path.rpartition(".")
        if parent and not isinstance(fields[parent], dict):  # A length, or a list of keys
            listed = fields[parent]
            keys = map(str, range(listed)) if isinstance(listed, int) else listed
            fields[parent] = {key: arrays[f"{parent}.{key}"] for key in keys}
        (fields[parent] if parent else fields)[name] = array
    if isinstance(fields.get("classes"), list):
        fields["classes"] = np.array(fields["classes"], object)
    return fields


def _from_version_1(kind: str, old: Tree) -> Tree:
    old["schema"] = {TAG: "schema", "n_features": old["n_features"], "names": old["feature_names"]}
    old["schema"] |= {"positions": [], "kinds": [], "levels": []}
    if kind == "RNSCModel":
        old |= {"delta": None, "normalize": None}
    for name in ("bases", "eigenvalues"):
        if name in old:
            old[name] = list(old[name].values())
    for name, tag in {
        "vertex": "vertex",
        "pooled": "gaussians",
        "per_class": "gaussians",
        "gaussians": "gaussians",
        "neighbours": "neighbours",
        "patterns": "patterns",
    }.items():
        if old.get(name):
            old[name][TAG] = tag
    tags = {
        "Model": "blend",
        "RNSCModel": "rnsc",
        "MCDAModel": "mcda",
        "PPCAModel": "ppca",
        "Completion": "completion",
    }
    return old | {TAG: tags[kind]}
