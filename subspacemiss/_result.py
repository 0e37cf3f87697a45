"""What every fitted result shares."""

from ._columns.maps import ColumnMap
from ._columns.schema import Schema
from ._record import Record
from ._types import Curve, Floats


class Result(Record):
    schema: Schema
    validation: Curve | None

    @property
    def n_features(self) -> int:
        return self.schema.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.schema.names

    def __repr__(self) -> str:
        parts = (
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self._summary().items()
        )
        return f"{type(self).__name__}({', '.join(parts)})"

    def _summary(self) -> dict[str, object]:
        return {"n_features": self.n_features}


class Scaled(Result):
    """A result that works on numbers, in the units (X − center) / scale."""

    column_map: ColumnMap

    @property
    def center(self) -> Floats:
        return self.column_map.center

    @property
    def scale(self) -> Floats:
        return self.column_map.scale

    def _check(self) -> None:
        super()._check()
        if len(self.center) != self.n_features:
            raise ValueError("the column map does not match the features")
