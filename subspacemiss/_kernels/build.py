"""Turn Python functions into machine code, optimising each kernel once and no helper by itself.

Nothing here counts references, so compiled code cannot allocate: callers pass it scratch arrays.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would make isnan false.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
# Numba's cache key misses both an edit to a helper and the bounds checks, so the names carry them.
_BUILD = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    + str(numba.config.BOUNDSCHECK).encode()
).hexdigest()[:12]
_symbols: dict[str, Any] = {}

# A child that is forked during a compilation would wait for this lock for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def helper(function: F) -> F:
    """Let kernels call `function`. It stays an ordinary function to Python."""
    _claim_symbol(function)
    lowered = cache(lambda argument_types: _lower(function, argument_types))

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            return lowered(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = lowered(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def jit(function: Any, name: str, scope: dict[str, Any], **options: Any) -> Any:
    """A cached build of `function` under `name`, in which `scope` overrides its globals."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("subspacemiss needs Numba's compiler; unset NUMBA_DISABLE_JIT")
    twin = FunctionType(function.__code__, function.__globals__ | scope)
    twin.__qualname__ = f"{name}_{_BUILD}"
    compiled = numba.njit(nogil=True, **_OPTIONS | options)(twin)
    with suppress(RuntimeError):  # No folder is writable.
        compiled.enable_caching()
    return compiled


def _claim_symbol(function: Any) -> None:
    """Numba tells functions of one name apart by a counter, which differs between processes.

    Kernels that two processes have cached would then link to each other's helpers.
    """
    values = (cell.cell_contents for cell in function.__closure__ or ())
    # A function's repr holds its address, which would keep the cache from ever being found.
    captured = [getattr(value, "__qualname__", value) for value in values]
    function.__qualname__ += "".join(f"_{value}" for value in captured)
    symbol = f"{function.__module__}.{function.__qualname__}"
    meaning = function.__code__, repr(captured)
    if _symbols.setdefault(symbol, meaning) != meaning:
        raise ValueError(f"two helpers are called {symbol}")


class _Unfinished(codegen.JITCodeLibrary):
    """LLVM code that is only linked into kernels.

    Numba would optimise a helper and emit its machine code, then do both again in each caller.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _lower(function: Any, argument_types: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, _OPTIONS | {"nopython": True})
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Unfinished(target.codegen(), function.__qualname__)
    return compiler.compile_extra(
        typing, target, function, argument_types, None, flags, {}, library
    )
