"""The randomized SVD of a sparse matrix plus low-rank terms, from products alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.rows import Rows
from .._types import Floats
from .products import product, transposed_product
from .symmetric import eigh

# A Gram matrix cannot resolve eigenvalues below this share of its largest.
_RESOLUTION = 1e-14


class LowRank(NamedTuple):
    """u diag(s) vᵀ, with orthonormal `u` and `v`."""

    u: Floats
    s: Floats
    v: Floats

    @classmethod
    def zero(cls, height: int, width: int) -> "LowRank":
        return cls(np.zeros((height, 0)), np.zeros(0), np.zeros((width, 0)))

    @property
    def rank(self) -> int:
        return len(self.s)

    def scaled(self, factor: float) -> "LowRank":
        return self._replace(s=factor * self.s)

    def transpose(self) -> "LowRank":
        return LowRank(self.v, self.s, self.u)


def reorthonormalised(vectors: Floats) -> Floats:
    """Repair the weak directions' last digits, which a Gram matrix loses, by Gram-Schmidt."""
    for _ in range(2):
        gram = transposed_product(vectors, vectors)
        vectors = product(vectors, np.diag(1.5 - gram.diagonal() / 2) - np.triu(gram, 1))
    return vectors


class Sketch(NamedTuple):
    """An SVD whose tall left vectors, `span @ rotation`, are formed only if they are kept."""

    span: Floats
    rotation: Floats
    s: Floats
    v: Floats

    @property
    def size(self) -> int:
        """The directions that it looked at."""
        return self.span.shape[1]

    def rank_above(self, penalty: float) -> int:
        return int(np.count_nonzero(self.s > penalty * (1 + _RESOLUTION)))

    def shrunk(self, penalty: float, rank: int) -> LowRank:
        """The leading `rank` terms, with `penalty` off each singular value."""
        u = product(self.span, self.rotation[:, :rank])
        return LowRank(u, self.s[:rank] - penalty, self.v[:, :rank])


def sketch(sparse: Rows, terms: Sequence[LowRank], guess: Floats) -> Sketch:
    """One subspace iteration on M = sparse + Σ terms, from a `guess` at its right singular vectors.

    A guess that spans every column must be orthonormal, and gives the exact SVD.
    """
    terms = [term for term in terms if term.rank]
    span = _times(sparse, terms, guess)
    gram = transposed_product(span, span)
    if guess.shape[1] == sparse.width:
        squares, vectors = eigh(gram)
        s = np.sqrt(np.maximum(squares, 1e-300))
        return Sketch(span, vectors / s, s, product(guess, vectors))
    image = transposed_product(sparse, span)
    for u, s, v in terms:
        image += product(v, s[:, np.newaxis] * transposed_product(u, span))
    return _project(span, gram, image)


def _times(sparse: Rows, terms: Sequence[LowRank], B: Floats) -> Floats:
    pairs = [(u, s[:, np.newaxis] * transposed_product(v, B)) for u, s, v in terms]
    return product(sparse, B, *pairs)


def factored_svd(A: Floats, B: Floats) -> Sketch:
    """The SVD of A Bᵀ."""
    gram = transposed_product(A, A)
    return _project(A, gram, product(B, gram))


def _project(span: Floats, gram: Floats, image: Floats) -> Sketch:
    """The SVD of M projected on the columns of `span`, given spanᵀ span and Mᵀ span."""
    # The columns are nearly orthogonal, so at unit length their Gram matrix is well conditioned.
    lengths = np.sqrt(gram.diagonal())
    unit = np.divide(1, lengths, out=np.zeros(len(gram)), where=lengths > 0)
    roots, vectors = _square_roots(gram * np.outer(unit, unit))
    whitener = vectors * np.outer(unit, 1 / roots)
    image = product(image, whitener)
    s, vectors = _square_roots(transposed_product(image, image))
    return Sketch(span, product(whitener, vectors), s, product(image, vectors / s))


def _square_roots(gram: Floats) -> tuple[Floats, Floats]:
    """Roots of the eigenvalues that a Gram matrix resolves, descending, with their vectors."""
    values, vectors = eigh(gram)
    kept = np.flatnonzero(values > _RESOLUTION * values.max(initial=0))
    return np.sqrt(values[kept]), vectors[:, kept]
