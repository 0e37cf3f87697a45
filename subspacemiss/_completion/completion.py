"""Complete a matrix, and fill the gaps of its rows or of new ones."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._cached import cached
from .._columns.maps import ColumnMap
from .._columns.schema import read_numbers
from .._columns.statistics import column_statistics, limits_in_memory
from .._columns.units import standard_units
from .._data.table import BLOCK_CELLS, RowsTable, Table
from .._kernels.launch import threads
from .._kernels.rows import Rows
from .._linalg.products import product
from .._linalg.subspaces import Subspaces, ridge_coefficients
from .._linalg.svd import reorthonormalised
from .._options import check_count, check_positive
from .._progress import progress_bar
from .._record import shaped
from .._result import Scaled
from .._types import Bools, Floats, Ints, Seed
from .._warnings import ConvergenceWarning, EmptyColumnWarning, warn
from .path import Choice, Correction, choose_penalty
from .solver import SOLVER_BYTES_PER_ENTRY, Solver


class Completion(Scaled, tag="completion"):
    """What `complete` returns.

    Attributes
    ----------
    u, s, vt : arrays
        The SVD of the optimum, in the units (X − center) / scale.
    center, scale : (features,) arrays
    penalty, objective : float
    n_iter : int
    converged : bool
    row_factors, loadings : (rows, rank) and (features, rank) arrays
        Their product is the fill, in the same units. It is the optimum if a penalty was given,
        and otherwise undoes some of the optimum's shrinkage.
    """

    u: Floats = shaped("rows rank")
    s: Floats = shaped("rank")
    vt: Floats = shaped("rank features")
    #: The columns that had an observed entry.
    observed: Bools = shaped("features", "b")
    #: The least fill: zero, if the fit was tuned and the column was never negative.
    floor: Floats = shaped("features", values="a lower bound")
    row_factors: Floats = shaped("rows rank")
    loadings: Floats = shaped("features rank")
    penalty: float
    objective: float
    n_iter: int
    converged: bool

    @property
    def rank(self) -> int:
        return len(self.s)

    def at(self, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """Give single entries of the completed matrix, in the data's units, without forming it.

        `rows` and `cols` are positions, which broadcast as in `matrix[rows, cols]`. An entry that
        was observed gets the model's value, not the observation.

        Examples
        --------
        >>> import subspacemiss as sm
        >>> X = [[1.0, 2.0, 1.0], [2.0, 4.0, 2.0], [3.0, 6.0, 3.0], [2.5, None, 2.5]]
        >>> completion = sm.complete(X, penalty=1e-3, center=False, scale=False)
        >>> completion.at([3, 0], [1, 2]).round(1)
        array([5., 1.])
        """
        i, j = np.broadcast_arrays(
            _positions("rows", rows, len(self.u)), _positions("cols", cols, self.n_features)
        )
        out, step = np.empty(i.size), BLOCK_CELLS // (self.rank + 1) // 16
        for start in range(0, i.size, step):
            part = slice(start, start + step)
            a, b = i.flat[part], j.flat[part]
            standard = np.einsum("tr,tr->t", self.row_factors.take(a, 0), self.loadings.take(b, 0))
            out[part] = np.maximum(standard * self.scale[b] + self._origin[b], self.floor[b])
        return out.reshape(i.shape)

    @cached
    def _origin(self) -> Floats:
        return np.where(self.observed, self.center, np.nan)

    @cached
    def _space(self) -> Subspaces:
        return Subspaces([self.loadings], ridge=1.0)

    @cached
    def _to_data_units(self) -> Floats:
        return np.ascontiguousarray(self.loadings.T * self.scale)

    def _fill(self, block: Rows) -> Floats:
        factors = self._space.coefficients(self.column_map.apply(block))
        filled = product(factors, self._to_data_units) + self._origin
        return block.put(np.maximum(filled, self.floor, out=filled))

    def _summary(self) -> dict[str, object]:
        shape = (len(self.u), self.n_features)
        return {
            "shape": shape,
            "rank": self.rank,
            "penalty": self.penalty,
            "converged": self.converged,
        }


def complete(
    X: Any,
    *,
    penalty: float | None = None,
    max_rank: int | None = None,
    center: bool = True,
    scale: bool = True,
    tol: float = 1e-4,
    max_iter: int = 1000,
    rng: Seed = 0,
    progress: bool = False,
    workers: int | None = None,
) -> Completion:
    """Find the Z that minimises ½ ‖X − Z‖² over the observed entries, plus `penalty` ‖Z‖_*.

    Parameters
    ----------
    X : (rows, features) table
        Its observed entries are held in memory.
    penalty : float, optional
        In the units of the centred and scaled matrix. The default is chosen on held-out entries.
    max_rank : int, optional
        If this cap binds, the result is a stationary point of the capped problem.
    center, scale : bool
        Take out each column's mean, and divide by its spread.
    tol : float
        The relative distance of the objective from its minimum at which to stop.
    max_iter : int
        Running out gives `converged=False` and a `ConvergenceWarning`.
    rng : seed or Generator
    progress : bool
    workers : int, optional

    Examples
    --------
    >>> import numpy as np, subspacemiss as sm
    >>> X = np.outer(np.arange(1.0, 9), np.arange(1.0, 7))
    >>> X[2, 3] = np.nan
    >>> sm.complete(X, penalty=0.5)
    Completion(shape=(8, 6), rank=1, penalty=0.5, converged=True)
    """
    check_positive("penalty", penalty)
    max_rank = check_count("max_rank", max_rank)
    check_positive("tol", tol or 0, at_most=1)
    max_iter = check_count("max_iter", max_iter or 0)
    generator = np.random.default_rng(rng)
    with threads(workers), progress_bar(progress, "complete"):
        table, schema = read_numbers(X)
        rows = table.load(
            "complete", SOLVER_BYTES_PER_ENTRY, "Complete a sample of the rows, then impute all"
        )
        if not len(rows.cols):
            raise ValueError("X has no observed entry; there is nothing to complete it from")
        floor, column_map = np.full(rows.width, -np.inf), ColumnMap.of(rows.width)
        if penalty is None or center or scale:
            limits = limits_in_memory(rows, table.column) if penalty is None else None
            column_map = standard_units(column_statistics(RowsTable(rows), limits), center, scale)
            rows = column_map.apply(rows)
            if limits:
                floor[(limits.least >= 0) | (limits.low >= 0)] = 0

        if penalty is None:
            choice = choose_penalty(rows, max_rank, generator)
        else:
            choice = Choice(float(penalty), Correction(), None, None)
        z, objective, n_iter, converged = Solver(rows, generator, max_rank, choice.start).solve(
            choice.penalty, tol, max_iter
        )
        z = z._replace(u=reorthonormalised(z.u), v=reorthonormalised(z.v))
        u, loadings = z.u.copy(), choice.correction.loadings(z, choice.penalty)
        if choice.curve is None:
            factors = u * np.sqrt(z.s * choice.penalty)
        else:
            factors = ridge_coefficients(rows, loadings).copy()

    observed = np.zeros(rows.width, bool)
    observed[rows.cols] = True
    _warn_of_empty_columns(table, observed)
    if not converged:
        cause = f"stopped at max_iter={max_iter}" if n_iter == max_iter else "stalled"
        warn(f"complete {cause}, short of tol={tol:g}", ConvergenceWarning)
    return Completion(
        schema=schema,
        validation=choice.curve,
        u=u,
        s=z.s,
        vt=z.v.T.copy(),
        column_map=column_map,
        floor=floor,
        observed=observed,
        row_factors=factors,
        loadings=loadings,
        penalty=float(choice.penalty),
        objective=objective,
        n_iter=n_iter,
        converged=converged,
    )


def impute(completion: Completion, X: Any, *, out: Any = None, workers: int | None = None) -> Any:
    """Fill the gaps of any rows, seen or new. Observed entries come back unchanged.

    Parameters
    ----------
    completion : Completion
    X : (rows, features) table
    out : (rows, features) float array, optional
        Where to write: an array, a memory map, or an HDF5 or Zarr array. It may be X itself.
    workers : int, optional

    Returns
    -------
    array or frame
        `out` if given; otherwise a frame for a frame, a lazy array for a Dask array, and an array
        for the rest. float32 stays float32. A column that `complete` never observed stays NaN.

    Examples
    --------
    >>> import subspacemiss as sm
    >>> completion = sm.complete([[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]], penalty=1e-3)
    >>> sm.impute(completion, [[2.5, None], [None, None]]).round(1)
    array([[2.5, 5. ],
           [2. , 4. ]])
    """
    if not isinstance(completion, Completion):
        raise TypeError(f"impute needs a Completion first, got {type(completion).__name__}")
    with threads(workers):
        return completion.schema.read(X).fill(completion._fill, out, completion.rank)


def _positions(name: str, index: ArrayLike, length: int) -> Ints:
    positions = np.asarray(index)
    if positions.size and positions.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integer positions, got {positions.dtype}")
    outside = positions[(positions < -length) | (positions >= length)]
    if len(outside):
        raise ValueError(f"{name} holds {outside[0]}, which is out of range for {length} {name}")
    return positions.astype(np.intp, copy=False)


def _warn_of_empty_columns(table: Table, observed: Bools) -> None:
    empty = np.flatnonzero(~observed)
    if len(empty):
        listed = ", ".join(map(table.column, empty[:5]))
        more = f" and {len(empty) - 5:,} more" if len(empty) > 5 else ""
        message = f"nothing is observed in {listed}{more}; nothing can be estimated there"
        warn(message, EmptyColumnWarning)
