"""Short vectors that stay in registers, which Numba's own loops cannot express.

They are LLVM's portable vector types: LLVM splits them into whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

# What Numba compiles for, and keys its cache on; it need not be the host.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
#: Doubles in one cache line. Matrices that the kernels read by vectors pad their rows to this.
LANES = 8
#: Doubles that a loop may hold as running sums: enough to keep the multipliers busy, and few enough
#: to stay in registers.
PANEL = 64 if "+avx512f" in _FEATURES else 32


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _address(context: Any, builder: Any, signature: Any, args: Any, run: Vector) -> Any:
    """Point at the run of elements that starts at `args[0][args[1]]`."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    last = [*index[:-1], builder.add(index[-1], index[-1].type(run.width - 1))]
    for position in (last, index):  # The first turn only serves NUMBA_BOUNDSCHECK.
        pointer = cgutils.get_item_pointer(
            context, builder, array_type, array, position, boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(pointer, context.get_value_type(run).as_pointer())


def _broadcast(builder: Any, scalar: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.count)(None))


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, width: Any) -> Any:
    """`width` zeros of the array `like`'s dtype."""
    vector = Vector(like.dtype, width.literal_value)
    return vector(like, width), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic(prefer_literal=True)
def blank_tile(_: Any, like: Any, width: Any) -> Any:
    """As many vectors like those of `zeros` as fit in a panel, up to `LANES`."""
    vector = Vector(like.dtype, width.literal_value)
    tile = types.UniTuple(vector, min(64 * PANEL // (like.dtype.bitwidth * vector.width), LANES))
    return tile(like, width), lambda context, *_: context.get_value_type(tile)(None)


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """The same numbers in double precision."""
    wide = Vector(types.float64, vector.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(wide))

    return wide(vector), emit


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """`width` elements along the last axis, from `array[index]` on."""
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, index, width), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return types.none(array, index, vector), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, where `a` and `c` may be scalars."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            x if x.type == args[1].type else _broadcast(builder, x, args[1].type) for x in args
        ]
        return _multiply_add(builder, *vectors)

    return b(*(x if x == b else b.dtype for x in (a, b, c))), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while (half := sums.type.count // 2) > 0:
            lanes = ir.VectorType(cgutils.int32_t, half)
            low, high = (lanes(list(range(first, first + half))) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, part) for part in (low, high)))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return vector.dtype(vector), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """How many of an integer's bits are set."""
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def add_outer(_: Any, array: Any, index: Any, vector: Any, tile: Any) -> Any:
    """The vectors in `tile`, plus the outer product of the run at `array[index]` and `vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        run = _address(context, builder, signature, args, Vector(array.dtype, len(tile)))
        first = builder.bitcast(run, args[2].type.element.as_pointer())
        rows = []
        for i, row in enumerate(cgutils.unpack_tuple(builder, args[3])):
            weight = builder.load(cgutils.gep(builder, first, i))
            rows.append(_multiply_add(builder, _broadcast(builder, weight, row.type), args[2], row))
        return context.make_tuple(builder, tile, rows)

    return tile(array, index, vector, tile), emit


@intrinsic
def squares_over_weights(_: Any, pairs: Any) -> Any:
    """g² / h for each pair of lanes (g, h), in a vector of half the width."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.VectorType(cgutils.int32_t, pairs.width // 2)
        picks = (lanes(list(range(first, pairs.width, 2))) for first in (0, 1))
        g, h = (builder.shuffle_vector(args[0], args[0], pick) for pick in picks)
        return builder.fdiv(builder.fmul(g, g), h)

    return Vector(pairs.dtype, pairs.width // 2)(pairs), emit
