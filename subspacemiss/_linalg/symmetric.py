"""All eigenpairs of a symmetric matrix.

LAPACK is no slower by itself, but its threads spin after it returns and hold up the next kernels.
"""

import numpy as np

from .._kernels.padding import aligned, zero_padded
from .._kernels.symmetric import diagonalise
from .._types import Floats
from .products import transposed_product

# From this size on, LAPACK's blocking gains more than its threads cost.
_LAPACK_SIZE = 400


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues, descending, and the eigenvectors in columns."""
    size, scale = len(matrix), np.abs(matrix).max(initial=0) or 1.0
    if not 0 < size < _LAPACK_SIZE:
        values, vectors = np.linalg.eigh(matrix)
        return values[::-1], vectors[:, ::-1]
    rows, bands = zero_padded(np.eye(size)), np.zeros((2, size))
    every = np.arange(size, dtype=np.int32)
    diagonalise(1, zero_padded(matrix / scale), rows, every, aligned(3, size), bands)
    if not np.abs(bands[1]).max() < 1e-12 * size:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    order = np.argsort(-bands[0], kind="stable")
    return scale * bands[0, order], rows[order, :size].T


def gram_eigh(A: Floats) -> tuple[Floats, Floats]:
    """`eigh` of AᵀA."""
    return eigh(transposed_product(A, A))
