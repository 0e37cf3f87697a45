"""Run a kernel's tasks in Numba's `prange` loop, safely under threads and fork.

`parallel=True` on each kernel would compile its body three times over, and once more for the calls
that cannot have the pool. So there is one parallel loop, which takes the address of a task.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Concatenate, Generic, ParamSpec

import numba
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from .._cached import cached
from .._options import check_count
from .build import helper, jit

P = ParamSpec("P")

# Waking a thread costs about as much as this many simple operations.
_WORK_PER_THREAD = 100_000
_WORD = cgutils.intp_t
# (frame, task) -> whether it raised; and (that function, frame, tasks) -> how many raised.
_TASK, _LOOP = ir.FunctionType(_WORD, 2 * [_WORD]), ir.FunctionType(_WORD, 3 * [_WORD])

_workers: ContextVar[int | None] = ContextVar("workers", default=None)
# Numba's workqueue layer aborts the interpreter if two threads enter the pool at once.
_pool = threading.Lock()
# GNU OpenMP kills a forked child that enters its parent's pool.
_forked = threading.Event()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked.set)


@contextmanager
def threads(workers: int | None) -> Iterator[None]:
    """Let the kernels that this thread launches use `workers` threads; None is Numba's count."""
    token = _workers.set(check_count("workers", workers))
    try:
        yield
    finally:
        _workers.reset(token)


def task_count(work: float) -> int:
    """How many tasks a job of roughly `work` operations is worth."""
    workers = _workers.get()
    if work < _WORK_PER_THREAD or workers == 1 or _forked.is_set():
        return 1
    available = numba.get_num_threads()
    return int(min(workers or available, available, 1 + work // _WORK_PER_THREAD))


class Kernel(Generic[P]):
    """`body(task, tasks, ...)` does one task's part of a job; `kernel(tasks, ...)` does them all.

    A kernel returns nothing: Ctrl-C, while Numba boxes a result, would arrive as a SystemError.
    """

    def __init__(self, body: Callable[Concatenate[int, int, P], None]) -> None:
        self._body = helper(body)

    def __call__(self, tasks: int, /, *args: P.args, **_: P.kwargs) -> None:
        if tasks == 1 or _pool.locked():
            return self._compiled(0, tasks, args)
        with _pool:
            available = numba.get_num_threads()
            try:
                numba.set_num_threads(min(tasks, available))  # Local to this thread.
                return self._compiled(_parallel_loop().address, tasks, args)
            finally:
                numba.set_num_threads(available)

    @cached
    def _compiled(self) -> Any:
        name = f"{self._body.__module__.rpartition('.')[2]}_{self._body.__qualname__}"
        return jit(_launch, name, {"_body": self._body})


@helper
def share(size: int, task: int, tasks: int) -> tuple[int, int]:
    """The start and stop of one task's part of `range(size)`."""
    return size * task // tasks, size * (task + 1) // tasks


_body: Any = None  # Each kernel's build of `_launch` has its own.


def _launch(loop: int, tasks: int, args: tuple[Any, ...]) -> None:
    if _run_tasks(_body, loop, tasks, args):
        raise IndexError("a kernel left its arrays' bounds")  # Nothing else can fail in a task.


def _prange_over_tasks(address: int, frame: int, tasks: int) -> int:
    failures = 0
    for task in prange(tasks):
        failures += _call_task(address, frame, task)
    return failures


@cache
def _parallel_loop() -> Any:
    loop = jit(_prange_over_tasks, "prange_over_tasks", {}, parallel=True, _nrt=True)
    return types.CompileResultWAP(loop.get_compile_result(types.intp(*3 * [types.intp])))


@intrinsic
def _call_task(_: Any, address: Any, frame: Any, task: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return types.intp(*3 * [types.intp]), emit


@intrinsic
def _run_tasks(typing: Any, body: Any, loop: Any, tasks: Any, args: Any) -> Any:
    """Put the arguments in a frame on the stack, and call `body` on it for each task.

    The parallel `loop` makes the calls, unless its address is zero.
    """
    call = typing.resolve_function_type(body, (types.intp, types.intp, *args), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, loop, tasks, args = values
        packed = cgutils.make_anonymous_struct(builder, [tasks, args])
        frame = builder.ptrtoint(cgutils.alloca_once_value(builder, packed), _WORD)
        task = _task_function(context, builder.module, body, call, packed.type)
        failures = cgutils.alloca_once_value(builder, _WORD(0))
        with builder.if_else(cgutils.is_not_null(builder, loop)) as (parallel, serial):
            with parallel:
                arguments = [builder.ptrtoint(task, _WORD), frame, tasks]
                function = builder.inttoptr(loop, _LOOP.as_pointer())
                builder.store(builder.call(function, arguments), failures)
            with serial, cgutils.for_range(builder, tasks) as turn:
                failed = builder.call(task, [frame, turn.index])
                builder.store(builder.add(builder.load(failures), failed), failures)
        return builder.load(failures)

    return types.intp(body, types.intp, types.intp, args), emit


def _task_function(context: Any, module: Any, body: Any, call: Any, frame_type: Any) -> Any:
    """A C function of type `_TASK`, around one in Numba's convention, which may raise."""
    inner_type = context.call_conv.get_function_type(types.none, 2 * [types.intp])
    inner, outer = ir.Function(module, inner_type, "unpack"), ir.Function(module, _TASK, "task")
    inner.linkage = outer.linkage = "internal"
    outer.attributes.add("noinline")

    builder = ir.IRBuilder(inner.append_basic_block())
    frame, task = context.call_conv.get_arguments(inner)
    packed = builder.load(builder.inttoptr(frame, frame_type.as_pointer()))
    tasks, args = cgutils.unpack_tuple(builder, packed, 2)
    args = cgutils.unpack_tuple(builder, args, len(call.args) - 2)
    context.get_function(body, call)(builder, [task, tasks, *args])
    context.call_conv.return_native_none(builder)

    builder = ir.IRBuilder(outer.append_basic_block())
    status, _ = context.call_conv.call_function(
        builder, inner, types.none, 2 * [types.intp], outer.args
    )
    builder.ret(builder.zext(status.is_error, _WORD))
    return outer
