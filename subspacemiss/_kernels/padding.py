"""Matrices as the kernels read them: each row is whole vectors, and starts on a cache line.

A vector that straddles two lines takes twice as long to load.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._types import Floats
from .build import helper
from .simd import LANES

_LINE_BYTES = 64


@helper
def pad(width: int) -> int:
    """Round up to whole vectors."""
    return (width + LANES - 1) // LANES * LANES


def aligned(*shape: int, dtype: type = np.float64) -> Floats:
    """An uninitialised array whose last axis is padded."""
    shape = (*shape[:-1], pad(shape[-1]))
    size = math.prod(shape)
    memory: Floats = np.empty(size + 2 * LANES, dtype)
    skip = -memory.ctypes.data % _LINE_BYTES // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


def zero_padded(array: Floats) -> Floats:
    """A copy of `array` with zeros in its padding."""
    out = aligned(*array.shape)
    out[..., : array.shape[-1]] = array
    out[..., array.shape[-1] :] = 0
    return out


def padded(matrix: Floats, dtypes: tuple[type, ...] = (float,)) -> Floats:
    """`matrix`, to be read only, with anything in its padding, in one of the `dtypes`.

    The leading columns of a padded matrix are not copied, so one result can feed the next kernel.
    The last row's padding may lie past the buffer, but an aligned vector never leaves its page.
    """
    width = pad(matrix.shape[1])
    size = matrix.itemsize
    fits = (
        matrix.strides == (size * width, size) and matrix.dtype in dtypes and matrix.flags.writeable
    )
    if not fits or matrix.ctypes.data % (LANES * size):
        return zero_padded(matrix)
    return matrix if width == matrix.shape[1] else as_strided(matrix, (len(matrix), width))
