"""Compile kernels on first use, and run them safely under threads and fork."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from .._options import check_count

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would make isnan false.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
# Only prange loops run in parallel; the array expressions around them stay serial.
_ONLY_PRANGE = dict.fromkeys(
    ["comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion"], False
)
# Waking a thread costs about as much as this many simple operations.
_WORK_PER_THREAD = 100_000

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]

_workers: ContextVar[int | None] = ContextVar("workers", default=None)
# Numba's workqueue layer aborts the interpreter if two threads enter the pool at once.
_pool = threading.Lock()
# GNU OpenMP kills a forked child that enters its parent's pool, so a child holds the lock for good.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False))


@contextmanager
def threads(workers: int | None) -> Iterator[None]:
    """Let the kernels that this thread launches use `workers` threads; None is Numba's count."""
    check_count("workers", workers)
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def helper(function: F) -> F:
    """Let kernels call `function`."""
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    function.__qualname__ += "".join(f"_{value}" for value in captured)
    return cast(F, register_jitable(**_OPTIONS)(function))


class Kernel(Generic[P, R]):
    """A function whose first argument is the number of tasks in its `prange` loop.

    The caller passes a rough count of operations in that place, and gets as many tasks as the
    work is worth. When the pool is not to be had, a serial build of the same function runs.
    """

    def __init__(self, function: Callable[Concatenate[int, P], R]) -> None:
        self._function = function

    def __call__(self, work: float, /, *args: P.args, **kwargs: P.kwargs) -> R:
        workers = _workers.get()
        if workers == 1 or not _pool.acquire(blocking=False):
            return self._serial(1, *args, **kwargs)
        try:
            available = numba.get_num_threads()
            tasks = int(min(workers or available, available, 1 + work // _WORK_PER_THREAD))
            numba.set_num_threads(tasks)  # Local to this thread.
            try:
                return self._parallel(tasks, *args, **kwargs)
            finally:
                numba.set_num_threads(available)
        finally:
            _pool.release()

    @cached_property
    def _serial(self) -> Callable[..., R]:
        return _compile(self._function, "serial", parallel=False)

    @cached_property
    def _parallel(self) -> Callable[..., R]:
        return _compile(self._function, "parallel", parallel=dict(_ONLY_PRANGE))


def serial(function: F) -> F:
    """Compile a function that has no parallel loop."""
    return cast(F, _compile(function, "serial", parallel=False))


def _compile(function: Any, name: str, parallel: bool | dict[str, bool]) -> Any:
    # The cache key ignores compile flags, so each build needs a name of its own.
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__name__}_{name}_{_SOURCES}"
    compiled = numba.njit(nogil=True, parallel=parallel, **_OPTIONS)(twin)
    with suppress(RuntimeError):  # No folder is writable.
        compiled.enable_caching()
    return compiled


@helper
def share(size: int, task: Any, tasks: int) -> tuple[int, int]:
    """The start and stop of one task's part of `range(size)`."""
    task = np.intp(task)  # prange counts without a sign, and mixed arithmetic would give floats.
    return size * task // tasks, size * (task + 1) // tasks
