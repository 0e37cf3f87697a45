"""Turn records into plain trees, and build them again, checked against their declarations."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import fields
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from .._record import TAGGED, Record
from .._types import Array

TAG = "$tag"
_SHARED_AXES = ("features", "coordinates", "classes", "outputs")
_DTYPES = {"f": np.float64, "f4": np.float32}

_Lengths = ChainMap[str, int]


def flatten(value: Any) -> Any:
    if isinstance(value, Record):
        return {TAG: value._tag, **flatten(value.__getstate__())}
    if isinstance(value, dict):
        return {key: flatten(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [flatten(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def build(tree: Any, expected: type[Record]) -> Record:
    """No kernel checks an index, so every shape is checked here."""
    n_classes = len(tree.get("classes", ()))
    lengths = {"features": tree["schema"]["n_features"], "outputs": n_classes - (n_classes == 2)}
    return _record(tree, expected, "result", ChainMap(lengths))


def _record(tree: Any, expected: type[Record], path: str, outer: _Lengths) -> Record:
    kind, lengths = TAGGED[tree[TAG]], outer.new_child()
    if not issubclass(kind, expected):
        raise ValueError(f"{path} has the wrong tag")
    values = {
        f.name: _value(tree[f.name], f.type, f.metadata, f"{path}.{f.name}", lengths)
        for f in fields(kind)
    }
    record = kind(**values)
    record._check()
    return record


def _value(
    node: Any, annotation: Any, rules: Mapping[str, Any], path: str, lengths: _Lengths
) -> Any:
    kind: Any = get_origin(annotation) or annotation
    parts = get_args(annotation)
    if kind is NDArray:  # Recent NumPy makes it a `type` alias, which `get_origin` leaves closed.
        kind = np.ndarray
    if kind in (UnionType, Union):  # Always with None
        return None if node is None else _value(node, parts[0], rules, path, lengths)
    if isinstance(kind, type) and issubclass(kind, Record):
        return _record(node, kind, path, lengths)
    stored_as: Any = list if kind is tuple else kind
    if type(node) is not stored_as:
        raise ValueError(f"{path} has the wrong type")
    if kind is dict:
        return {k: _value(v, parts[1], {}, f"{path}.{k}", lengths) for k, v in node.items()}
    if kind is tuple:
        if rules:
            _bind(path, (len(node),), rules["shape"][:1], lengths)
            rules = {**rules, "shape": rules["shape"][1:]}
        return tuple(_value(v, parts[0], rules, f"{path}.{i}", lengths) for i, v in enumerate(node))
    if kind is np.ndarray and rules:
        node = _array(node, rules, path, lengths)
    is_number = kind is float or (kind is np.ndarray and rules and node.dtype.kind in "fi")
    if is_number and not np.all(_is(wanted := rules.get("values", "finite"), node, lengths)):
        raise ValueError(f"{path} holds a value that is not {wanted}")
    return node


def _is(wanted: str, x: Any, lengths: _Lengths) -> Any:
    """NaN fails every comparison."""
    tests: dict[str, Callable[[], Any]] = {
        "any": lambda: True,
        "finite": lambda: np.isfinite(x),
        "non-negative": lambda: (x >= 0) & (x < np.inf),
        "positive": lambda: (x > 1e-300) & (x < np.inf),  # Its inverse is finite too.
        "a lower bound": lambda: x < np.inf,
        "an upper bound": lambda: x > -np.inf,
        "a feature": lambda: (x >= 0) & (x < lengths["features"]),
    }
    return tests[wanted]()


def _array(array: Array, rules: Mapping[str, Any], path: str, lengths: _Lengths) -> Array:
    _bind(path, array.shape, rules["shape"], lengths)
    kinds, dtype = rules["kinds"], array.dtype.newbyteorder("=")
    if dtype.kind not in kinds or dtype != _DTYPES.get(kinds, dtype):
        raise ValueError(f"{path} has the wrong dtype, {array.dtype}")
    # Narrow integers could overflow, and each width would compile the kernels again.
    return np.require(array, np.intp if kinds == "i" else dtype, "C")


def _bind(path: str, shape: tuple[int, ...], axes: list[str], lengths: _Lengths) -> None:
    def agrees(axis: str, length: int) -> bool:
        scope = lengths.maps[-1 if axis in _SHARED_AXES else 0]
        return axis == "*" or length == (
            int(axis) if axis.isdigit() else scope.setdefault(axis, length)
        )

    if len(shape) != len(axes) or not all(map(agrees, axes, shape)):
        raise ValueError(f"the shape {shape} of {path} disagrees with the other arrays")
