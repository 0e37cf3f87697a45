"""What every fitted result shares."""

from ._columns.schema import Schema
from ._columns.units import Scaling
from ._kernels.rows import Rows
from ._record import Record, shaped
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


class Scaled(Record):
    center: Floats = shaped("features")
    scale: Floats = shaped("features")
    reach: Floats = shaped("features", values="ordered")

    def _standardised(self, block: Rows) -> Rows:
        return Scaling(self.center, self.scale, self.reach).apply(block)
