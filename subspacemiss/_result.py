"""What every fitted result shares."""

from dataclasses import dataclass, field, fields
from typing import Any

from ._columns.units import Scaling
from ._data.read import as_table
from ._data.table import Table
from ._kernels.rows import Rows
from ._types import Curve, Floats


def shaped(shape: str, kinds: str = "f") -> Any:
    """Declare an array field: names for its axes, and its dtype kinds. `load` checks both.

    The kind "f" is float64, and "f4" float32.
    """
    return field(metadata={"shape": shape.split(), "kinds": kinds})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Record:
    """Frozen fields. Whatever else an instance holds is a cache that it can rebuild."""

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def _check(self) -> None:
        """Raise ValueError if the fields break a rule that their shapes do not express."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Record):
    n_features: int
    feature_names: tuple[str, ...] | None
    validation: Curve | None

    def __repr__(self) -> str:
        parts = (
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self._summary().items()
        )
        return f"{type(self).__name__}({', '.join(parts)})"

    def _summary(self) -> dict[str, object]:
        return {"n_features": self.n_features}

    def _read(self, X: Any) -> Table:
        return as_table(X, self.n_features, self.feature_names)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scaled(Record):
    """A result that works in standard units. The fields are those of `Scaling`."""

    center: Floats = shaped("features")
    scale: Floats = shaped("features")
    reach: Floats = shaped("features")

    def _standardised(self, block: Rows) -> Rows:
        return Scaling(self.center, self.scale, self.reach).apply(block)
