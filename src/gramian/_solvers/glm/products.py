"""A GLM's Hessian as products with the rows, where it is too large to form.

What it multiplies is (1 + p, K): the intercepts, and then the coefficients.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.rows import Rows, T, in_products
from gramian._core.sparse import SparseMatrix, takes_sparse
from gramian._data.block_rows import BlockRows
from gramian._data.host import HostRows, add
from gramian._data.threads import one_blas_thread, read_ahead
from gramian._solvers.glm.passes import Design, Softmax, predictor, response


class Curved(NamedTuple):
    """A block's rows X − ``shift``, with ``weights`` (b, K) for their predictors.

    A row of a multinomial has the Hessian diag(weights) less its outer product over ``total``
    (b,), and its likeliest class is ``top`` (b, 1).
    """

    X: Array
    shift: Array
    weights: Array
    total: Array | None = None
    top: Array | None = None


class Diagonal(NamedTuple):
    """Of each class's own block of the Hessian: its first row, and its diagonal. (1 + p, K)."""

    first: Array
    own: Array


class Held(NamedTuple):
    """Blocks in memory, whose columns are in ``unit`` (1 + p, 1) and weights in ``weight``."""

    blocks: Sequence[Block]
    design: Design
    unit: Array | float = 1.0
    weight: Array | float = 1.0


def stack(params: Params) -> Array:
    return xp.vstack([params.intercept, params.coef])


def unstack(both: Array) -> Params:
    return Params(both[1:], both[0])


def held(rows: Rows, design: Design, width: int) -> Held | None:
    """The rows, if they are in memory and their curvatures fit beside them."""
    if isinstance(rows, BlockRows):
        return Held([rows.block], design)
    if not (isinstance(rows, HostRows) and rows.n_rows):
        return None
    if rows.n_rows * ((rows.stored or rows.n_features) + width) > limits.HELD_VALUES:
        return None
    if rows.stored:
        return Held(list(rows.sparse_pieces(-(-rows.n_rows // 2))), design)
    return Held(list(rows.pieces(_block_size(rows, width))), design)


def held_roughly(rows: Rows, design: Design, width: int, deviation: Array) -> Held | None:
    """In float32, whose products take half the time. The next Newton step mends their error."""
    if not (isinstance(rows, HostRows) and rows.n_rows and design.family.joint) or rows.stored:
        return None
    if rows.n_rows * (rows.n_features + width) > 2 * limits.HELD_VALUES:
        return None
    weight = 1.0 if rows.weights is None else rows.weights.max()

    def rough(block: Block) -> Block:
        X = block.X - design.centre if design.centre.any() else block.X
        X = X if block.w.all() else np.where(block.w[:, None] > 0, X, 0)
        X = np.multiply(X, 1 / deviation, out=np.empty(X.shape, np.float32))
        return Block(X, block.y, (block.w / weight).astype(np.float32))

    with read_ahead(rough, rows.pieces(_block_size(rows, width))) as found:
        blocks = list(found)
    centred = design._replace(centre=xp.zeros(len(deviation), np.float32), far=xp.asarray(False))
    return Held(blocks, centred, xp.append(1, deviation)[:, None], weight)


def hessian_at(
    rows: Rows, design: Design, model: Params, kept: Held | None
) -> tuple[Callable[[Array], Array], Diagonal]:
    """The product with the deviance's Hessian. Rows that are not ``kept`` are read for each."""
    if kept is None:
        diagonal = rows.total(_block_diagonal, design, model)
        return functools.partial(rows.total, _block_product, design, model), diagonal
    dtype, unit, given = kept.design.centre.dtype, kept.unit, model.coef.dtype
    own = unstack((stack(model) * unit).astype(dtype))

    def prepared(block: Block) -> tuple[Curved, Diagonal]:
        curved, diagonal = _curved(block, kept.design, own)
        return curved, diagonal()

    curved, diagonals = zip(*each_block(prepared, kept.blocks), strict=True)
    first, squares = (part.astype(given) * kept.weight for part in functools.reduce(add, diagonals))

    def times(v: Array) -> Array:
        size = nonzero(abs(v * unit).max()) if dtype != given else 1.0
        v = (v * (unit / size)).astype(dtype)
        total = functools.reduce(xp.add, each_block(lambda block: _product(block, v), curved))
        return total.astype(given) * (unit * size * kept.weight)

    return times, Diagonal(first * unit, squares * unit**2)


def _block_size(rows: HostRows, width: int) -> int:
    """Both of a block's products find it in the cache, and the blocks are even in number."""
    n, most = rows.n_rows or 1, max(2**20 // (rows.n_features + 8 * width), 256, width)
    return -(-n // (2 * -(-n // (2 * most))))


def each_block(function: Callable[..., T], blocks: Sequence[object]) -> list[T]:
    """In one task for each thread, since a block takes less time than handing it over."""
    with one_blas_thread(len(blocks) > 1) as count:
        size = -(-len(blocks) // count)
        shares = (blocks[start : start + size] for start in range(0, len(blocks), size))
        with read_ahead(lambda share: list(map(function, share)), shares) as found:
            return [result for share in found for result in share]


def _curved(block: Block, design: Design, model: Params) -> tuple[Curved, Callable[[], Diagonal]]:
    (X, shift), w = design.centred(block.X), block.w[:, None]
    eta = (
        predictor(X, shift, model)
        if block.offset is None
        else predictor(X, shift, model) + block.shift
    )
    eta = eta if backend.host and w.all() else xp.where(w > 0, eta, 0)
    if design.family.joint:
        parts = Softmax.of(eta)
        weights = (parts.others + parts.first) * (2 * w / (1 + parts.rest))
        curved = Curved(X, shift, weights, nonzero(2 * block.w), eta.argmax(1, keepdims=True))
        return curved, lambda: _diagonal(X, shift, weights * parts.unlikely)
    weights = w * design.curvature(eta, response(block, design.family, 1)[0])[0]
    return Curved(X, shift, weights), lambda: _diagonal(X, shift, weights)


def _diagonal(X: Array, shift: Array, own: Array) -> Diagonal:
    first = _transposed(X, shift, own)
    squares = _squares(X, own) - shift[:, None] * (2 * first[1:] + shift[:, None] * first[0])
    return Diagonal(first, xp.vstack([first[0], squares]))


def _squares(X: Array, weights: Array) -> Array:
    if isinstance(X, SparseMatrix):
        return xp.column_stack([X.squares(column) for column in weights.T])
    live = weights.any(1, keepdims=True)  # the square of a dropped row might overflow
    return backend.dot(weights.T, xp.square(X if backend.host and live.all() else X * live)).T


def _product(rows: Curved, v: Array) -> Array:
    moved = predictor(rows.X, rows.shift, unstack(v))
    if rows.total is not None and rows.top is not None:
        # Measured from the likeliest class, a nearly certain row keeps its digits.
        moved = moved - xp.take_along_axis(moved, rows.top, 1)
        moved = moved - (xp.einsum("ik,ik->i", rows.weights, moved) / rows.total)[:, None]
    return _transposed(rows.X, rows.shift, rows.weights * moved)


def _transposed(X: Array, shift: Array, values: Array) -> Array:
    total = values.sum(0)
    return xp.vstack([total, backend.dot(values.T, X).T - xp.outer(shift, total)])


@in_products
@takes_sparse
def _block_diagonal(block: Block, design: Design, model: Params) -> Diagonal:
    return _curved(block, design, model)[1]()


@in_products
@takes_sparse
def _block_product(block: Block, design: Design, model: Params, v: Array) -> Array:
    return _product(_curved(block, design, model)[0], v)
