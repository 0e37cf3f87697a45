"""Frozen records: the parts that results are made of, and that `save` writes."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform

#: Every record that can be saved, by its tag.
TAGGED: dict[str, type["Record"]] = {}


def shaped(shape: str, kinds: str = "f", values: str = "finite") -> Any:
    """Declare what `load` checks of a field: names for its axes, its dtype kinds, and its values.

    A number has the shape "". The axes "features", "coordinates", "classes" and "outputs" (one for
    each class, but one for two) have one length throughout a result, and the others in one record.

    The kind "f" is float64, and "f4" float32. `values` is "finite", "positive", "non-negative",
    "a lower bound" or "an upper bound" (which may be infinite), "a feature" (its index) or "any".
    """
    return field(metadata={"shape": shape.split(), "kinds": kinds, "values": values})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(shaped,))
class Record:
    """Subclasses are frozen dataclasses. What else an instance holds is a cache.

    A file names a record by its `tag`, which never changes, whatever becomes of the class.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _tag: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None) -> None:
        dataclass(cls, frozen=True, eq=False, repr=False, kw_only=True)
        if tag:
            cls._tag, TAGGED[tag] = tag, cls

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def _check(self) -> None:
        """Raise ValueError if the fields break a rule that `shaped` cannot express."""
