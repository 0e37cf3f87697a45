"""Arrays that are read and written by slicing: HDF5, Zarr, netCDF4, xarray and Dask.

A store decodes or computes a whole chunk to give any cell of it, so a slab of rows ends where
chunks do.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .._limits import spare_memory
from .._types import Array
from .libraries import is_a


def in_memory(array: Any) -> Array:
    """`array`, with its mask: `np.asarray` drops that of a lazy one."""
    if is_a(array, "xarray", "DataArray"):
        array = array.data
    if hasattr(array, "compute"):
        array = array.compute()
    elif is_a(array, "netCDF4", "Variable"):
        array = array[...]
    return np.asanyarray(array)


def slabs(store: Any, step: int, writing: bool = False) -> Iterator[slice]:
    """Consecutive spans of whole chunks: of at most `step` rows, unless one chunk is taller."""
    n_rows, width = store.shape
    heights = ((writing and getattr(store, "shards", None)) or _chunks(store))[0]
    if isinstance(heights, tuple):
        edges = _merged(heights, step)
    else:
        edges = [*range(0, n_rows, max(step // heights, 1) * heights), n_rows]
    row_bytes = width * max(np.dtype(store.dtype).itemsize, 1)
    for start, stop in pairwise(edges):
        # Chunks too tall for memory are better read several times than not at all.
        most = max(spare_memory((stop - start) * row_bytes) // row_bytes, 1)
        yield from (slice(first, min(first + most, stop)) for first in range(start, stop, most))


def write_rows(out: Any, blocks: Iterator[Array], step: int) -> None:
    """Write consecutive blocks of rows, touching each of a store's chunks once."""
    rest = np.empty((0, out.shape[1]))
    for span in slabs(out, step, writing=True):
        slab = unfilled = np.empty((span.stop - span.start, out.shape[1]), out.dtype)
        while len(unfilled):
            rest = rest if len(rest) else next(blocks)
            count = min(len(rest), len(unfilled))
            unfilled[:count] = rest[:count]
            rest, unfilled = rest[count:], unfilled[count:]
        out[span] = slab


def _chunks(store: Any) -> tuple[Any, ...]:
    """For each axis, the length of every chunk, or a tuple of their lengths."""
    if chunks := getattr(store, "chunks", None):
        return tuple(chunks)
    if is_a(store, "xarray", "DataArray"):
        return (store.encoding.get("preferred_chunks", {}).get(store.dims[0], 1),)
    if is_a(store, "netCDF4", "Variable") and isinstance(chunks := store.chunking(), list):
        return tuple(chunks)
    return (1,)


def _merged(heights: tuple[int, ...], step: int) -> list[int]:
    """The edges of runs of chunks that have at most `step` rows together."""
    edges, stop = [0], 0
    for height in heights:
        if stop > edges[-1] and stop + height - edges[-1] > step:
            edges.append(stop)
        stop += height
    return [*edges, stop] if stop > edges[-1] else edges
