"""Shapley values of a row's cells, in the game whose payoff is the log odds of one class."""

from collections.abc import Hashable
from functools import cache, partial
from math import comb
from typing import Any

import numpy as np

from .._data.frames.base import Frame, FrameTable
from .._data.read import open_input
from .._data.table import BLOCK_CELLS
from .._kernels.launch import threads
from .._kernels.rows import Rows
from .._tuning.likelihood import best_class, log_sum_exp
from .._types import Bools, Floats, Ints, Seed
from .blend.model import Model
from .ppca import PPCAModel
from .study import RAW

# Any row may have this many coalitions scored, which is all of them for eight players.
_COALITIONS = 300
# A player's gain is measured at this many pairs of nodes, unless a row would then need more gains.
_PAIRS, _MOST_GAINS = 5, 4000
# Where that leaves fewer than two pairs, a coalition with this share of the players picks leaders.
_SCREENING_SHARE, _LEADERS = 0.1, 100


def explain(
    model: Model | PPCAModel,
    X: Any,
    *,
    label: Any = None,
    rng: Seed = 0,
    workers: int | None = None,
) -> Any:
    """Give each cell its Shapley share of the log odds of a class against all the others.

    A row's shares sum to its log odds less those of the class's share of the training rows. They
    are exact for up to eight columns, and sampled for more.

    Parameters
    ----------
    model : Model or PPCAModel
    X : (rows, features) table
        A gap has a share too, if the model takes gaps as evidence.
    label : one of `model.classes`, optional
        The default is each row's predicted class.
    rng : seed or Generator
        With one seed, a row gets the same shares whichever rows come with it.
    workers : int, optional

    Returns
    -------
    array or frame
        Shaped as X: a frame for a frame, dicts for dicts, a lazy array for a Dask array, and an
        array for the rest. A column that the model was not fitted on gets zero.

    Examples
    --------
    >>> import subspacemiss as sm
    >>> X = [[0.0, 1.0], [0.2, None], [0.1, 0.9], [5.0, 7.0], [None, 6.5], [5.5, 7.2]]
    >>> model = sm.fit_ppca(X, [0, 0, 0, 1, 1, 1])
    >>> np.sign(sm.explain(model, [[None, 6.8], [0.1, None]], label=1))
    array([[ 0.,  1.],
           [-1.,  0.]])
    """
    if not isinstance(model, Model | PPCAModel):
        advice = "pass its .model_" if hasattr(model, "model_") else "refit with one of those"
        raise TypeError(
            f"explain needs a model from fit or fit_ppca first, got {type(model).__name__}; "
            + advice
        )
    code = None if label is None else _class_code(model, label)
    seed = int(np.random.default_rng(rng).integers(2**63))
    with threads(workers):
        table, like = model.schema.read(X), np.empty(model.n_features)
        shares = table.map(partial(_explain_block, model, code, seed), like, len(like))
    source = open_input(X, model.feature_names or ()) if isinstance(table, FrameTable) else None
    return _as_frame(shares, source, model.feature_names) if isinstance(source, Frame) else shares


def _class_code(model: Model | PPCAModel, label: Any) -> int:
    codes = {name: code for code, name in enumerate(model.classes.tolist())}
    if not isinstance(label, Hashable) or label not in codes:
        raise ValueError(f"label must be one of the model's classes, {[*codes]}, got {label!r}")
    if not model.class_counts[codes[label]]:
        raise ValueError(
            f"no training row of class {label!r} had an entry, so its odds are always zero; "
            "pass another label"
        )
    return codes[label]


def _as_frame(shares: Floats, frame: Frame, names: tuple[str, ...] | None) -> Any:
    """Put the fitted columns' shares where `frame` has those columns."""
    spread = np.zeros(frame.shape)
    spread[:, frame.find(names) or slice(None)] = shares
    return frame.with_columns(spread, list(range(frame.shape[1])))


def _explain_block(model: Model | PPCAModel, code: int | None, seed: int, block: Rows) -> Floats:
    shares = np.zeros(block.shape)
    predicted = best_class(model._decide(block), model.precedence)
    for i in np.flatnonzero(block.counts).tolist():
        row = block.span(i, i + 1)
        game = _Game(model, row, predicted[i] if code is None else code)
        if 2 ** len(game.players) <= _COALITIONS:
            shares[i, game.players] = _exact(game)
        else:
            # Each row has its own errors, which a mean over rows then cancels.
            rng = np.random.default_rng([seed, *row.digests().tolist()])
            shares[i, game.players] = _sampled(game, rng)
    return shares


class _Game:
    """A coalition is the cells of one row that the model is told. The others are unknown."""

    def __init__(self, model: Model | PPCAModel, row: Rows, code: int) -> None:
        self._model, self._code = model, code
        self._reads_gaps = isinstance(model, Model) and any(t.units == RAW for t in model.terms)
        #: Their columns.
        self.players = np.arange(row.width, dtype=np.int32) if self._reads_gaps else row.cols
        self._values = row.put(np.full(row.shape, np.nan))[0, self.players]
        #: So many coalitions may be scored at once.
        self.batch = max(BLOCK_CELLS // 8 // (len(self.players) + model._scratch), 1)

    def payoffs(self, coalitions: Bools) -> Floats:
        """The log odds for each row of `coalitions`, which has a column for each player."""
        n, p = coalitions.shape
        values = np.where(coalitions, self._values, np.nan).ravel()
        rows = Rows(p * np.arange(n + 1), np.tile(self.players, n), values, self._model.n_features)
        # A gap is an absent entry. An unknown cell is NaN, or absent too if gaps mean nothing.
        is_entry = ~(coalitions & np.isnan(self._values)) if self._reads_gaps else coalitions
        logits = self._model._decide(rows.keep(is_entry.ravel()))
        return logits[:, self._code] - log_sum_exp(np.delete(logits, self._code, axis=1))


def _exact(game: _Game) -> Floats:
    """φ_j = Σ_S (v(S + j) − v(S)) / (p C(p − 1, |S|)), over the coalitions S that lack j."""
    p = len(game.players)
    subsets, bits = np.arange(2**p)[:, np.newaxis], 1 << np.arange(p)
    coalitions = subsets & bits > 0
    payoffs = game.payoffs(coalitions)
    weights = np.array([1 / (p * comb(p - 1, size)) for size in range(p)] + [0])
    return weights[coalitions.sum(axis=1)] @ (payoffs[subsets | bits] - payoffs[subsets])


def _sampled(game: _Game, rng: np.random.Generator) -> Floats:
    """Estimates with the exact sum. What it lacks goes by their errors: none to an idle player."""
    p = len(game.players)
    pairs = max(min(_PAIRS, _MOST_GAINS // (2 * p)), _COALITIONS // (2 * p))
    shares, errors = _integrate(game, np.arange(p), pairs, rng) if pairs > 1 else _screen(game, rng)
    errors = errors if errors.any() else np.ones(p)
    nobody, everybody = game.payoffs(np.array([np.zeros(p, bool), np.ones(p, bool)]))
    return shares + (everybody - nobody - shares.sum()) * errors / errors.sum()


def _integrate(
    game: _Game, which: Ints, pairs: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Owen's φ_j = ∫₀¹ E[v(S + j) − v(S − j)] dq, where S has a share q of the players.

    Each node of a Gauss–Legendre rule gets one S, and mirrored nodes get complements, which is
    exact if players interact only in pairs. It has less error than antithetic orders of equal
    cost, which give the steep stretch near q = 0 to the few players that happen to come first.
    Returns the shares of `which` players, and the scale of their errors.
    """
    nodes, weights = _quadrature(2 * pairs)
    small = _draw(game, nodes[:pairs], rng)
    gains = _gains(game, np.vstack([small, ~small[::-1]]), which)
    return weights @ gains, np.sqrt(weights**2 @ gains**2)


def _screen(game: _Game, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Integrate for those who gain most in one small coalition, and scale the others' gains."""
    coalition = _draw(game, np.array([_SCREENING_SHARE]), rng)
    (gains,) = _gains(game, coalition, np.arange(len(game.players)))
    leaders = np.argsort(-np.abs(gains), kind="stable")[:_LEADERS]
    found, found_errors = _integrate(game, leaders, _PAIRS, rng)
    shares = gains * (np.abs(found).sum() / (np.abs(gains[leaders]).sum() or 1))
    errors = np.abs(shares)
    shares[leaders], errors[leaders] = found, found_errors
    return shares, errors


def _draw(game: _Game, shares: Floats, rng: np.random.Generator) -> Bools:
    """A random coalition with each of these shares of the players."""
    p = len(game.players)
    sizes = np.floor(p * shares + rng.random(len(shares)))
    return rng.permuted(np.arange(p) < sizes[:, np.newaxis], axis=1)


def _gains(game: _Game, coalitions: Bools, which: Ints) -> Floats:
    """v(S + j) − v(S − j), for each coalition S and each j of `which` players."""
    flipped = np.empty((len(coalitions), len(which)))
    for start in range(0, flipped.size, game.batch):
        s, j = np.divmod(np.arange(start, min(start + game.batch, flipped.size)), len(which))
        batch = coalitions[s]
        batch[np.arange(len(batch)), which[j]] ^= True
        flipped[s, j] = game.payoffs(batch)
    changes = flipped - game.payoffs(coalitions)[:, np.newaxis]
    return np.where(coalitions[:, which], -changes, changes)


@cache
def _quadrature(count: int) -> tuple[Floats, Floats]:
    """The ascending nodes of a Gauss–Legendre rule on [0, 1], and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2
