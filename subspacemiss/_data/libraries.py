"""Recognise the types of libraries that are not required, without importing them."""

import sys


def is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance`: no value comes from a module that is not loaded."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)
