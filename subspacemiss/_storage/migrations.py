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
    """Fields that are left over are ignored."""
    names = {"n_features": old["n_features"], "names": old["feature_names"]}
    old["schema"] = _record("schema", **names, positions=[], kinds=[], levels=[])
    old["limits"] = None
    if kind == "RNSCModel":
        by_class = {name: list(old[name].values()) for name in ("bases", "eigenvalues")}
        return old | _record("rnsc", **by_class, delta=None, normalize=None)
    old["column_map"] = _column_map(old["center"], old["scale"], old["reach"])
    if kind == "Completion":
        return old | _record("completion", floor=np.full(len(old["center"]), -np.inf))
    counts = old["class_counts"]
    log_prior = np.log(np.maximum(counts, 0.5) / counts.sum())
    if kind == "PPCAModel":
        calibration = _calibration([old["sharpness"]], log_prior)
        return old | _record(
            "ppca", gaussians=_gaussians(old["gaussians"]), calibration=calibration
        )
    if kind == "MCDAModel":
        calibration = _calibration([1.0], np.zeros(len(counts)))
        return old | _record(
            "mcda",
            inverse_temperatures=old["sharpness"],
            class_scales=np.ones(len(counts)),
            calibration=calibration,
        )
    if kind == "Model":
        return old | _blend(old, log_prior)
    raise ValueError(f"{kind!r} is no kind of result")


def _blend(old: Tree, log_prior: Array) -> Tree:
    names = ("vertex", "pooled", "per-class", "neighbours", "patterns")
    *weights, prior_weight = old["blend"]
    terms = [
        _record(
            "term",
            name=name,
            units="raw" if name == "patterns" else old["units"],
            scorer=_scorer(name, part),
            inverse_temperature=sharpness.item(),
            weight=weight.item(),
        )
        for name, sharpness, weight in zip(names, old["sharpness"], weights, strict=True)
        if (part := old[name.replace("-", "_")])
    ]
    if old["blend"].dtype != float or old["sharpness"].dtype != float:
        raise ValueError("the blend has the wrong dtype")
    ones = np.ones(old["n_features"], np.intp)
    return _record(
        "blend",
        indicators=_record("indicators", level_counts=-ones, widths=ones),
        maps={old["units"]: old["column_map"]},
        terms=terms,
        calibration=_calibration([term["weight"] for term in terms], prior_weight * log_prior),
        floor=-12.0,
        absences=None,
        confusion=None,
    )


def _scorer(name: str, old: Tree) -> Tree:
    if name in ("pooled", "per-class"):
        log_shares = np.zeros((len(old["means"]), 1))
        return _record("class-gaussians", gaussians=_gaussians(old), log_shares=log_shares)
    if name == "neighbours":
        old |= {"relative_widths": old["vagueness"], "adaptation": old["focus"]}
    return old | _record(name)


def _gaussians(old: Tree) -> Tree:
    """`holes` was a variance, added to the noise."""
    if old["holes"].shape != old["means"].shape or not old["noise"] > 0:
        raise ValueError("the holes do not match the means, or the noise is not positive")
    return old | _record("gaussians", relative_noise=1 + old["holes"] / old["noise"])


def _column_map(center: Array, scale: Array, reach: Array) -> Tree:
    """A value beyond its `reach` was dropped, and is now clipped. A negative one dropped all."""
    if reach.dtype != float:
        raise ValueError("the reach has the wrong dtype")
    none = np.empty((len(center), 0))
    limits = {"low": center - np.abs(reach), "high": center + np.abs(reach)}
    return _record(
        "column-map", used=reach >= 0, **limits, knots=none, scores=none, center=center, scale=scale
    )


def _calibration(weights: list[float], offsets: Array) -> Tree:
    return _record(
        "calibration", entries=np.ones(1), weights=np.array([weights]), offsets=offsets[np.newaxis]
    )


def _record(tag: str, **fields: Any) -> Tree:
    return {TAG: tag, **fields}
