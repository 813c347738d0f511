"""Moments of host rows by NumPy's symmetric product.

XLA has no such product, and does twice the arithmetic. This also needs no padding, no copy to the
device and no compilation.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramian._boundary.threads import in_threads
from gramian._core.block import Block
from gramian._core.moments import Moments, merged

#: From this many features BLAS's own threads do as well as ours, and hold one product at a time.
BROAD = 1024


#: NaN and overflow reach the moments, where the caller finds them.
_quiet = np.errstate(all="ignore")
_merged = _quiet(merged)


def blas_moments(pieces: Iterator[Block], n_features: int) -> Moments:
    if n_features >= BROAD:
        return functools.reduce(_merged, map(_piece_moments, pieces))
    with in_threads(_piece_moments, pieces) as parts:
        return functools.reduce(_merged, parts)


@_quiet
def _piece_moments(piece: Any) -> Moments:
    """As ``block_moments``: products about a rough mean, which they then correct."""
    w = piece.w
    weight, heaviest, stride = w.sum(), w.argmax(), max(len(w) // 64, 1)
    share = w[::stride] / (w[::stride].sum() + w[heaviest] or 1)
    x_origin, y_origin = piece.X[heaviest].copy(), piece.y[heaviest].copy()
    x_rough = x_origin + share @ (piece.X[::stride] - x_origin)
    y_rough = y_origin + share @ (piece.y[::stride] - y_origin)

    root = np.sqrt(w)
    y = (piece.y - y_rough).T * root
    xx, yx, x_sum = _products(piece.X, x_rough, y, root)
    y_sum = y @ root
    half, dy = x_sum / np.sqrt(weight or 1), y_sum / (weight or 1)
    xx -= np.outer(half, half)
    return Moments(
        weight=weight,
        count=np.float64(np.count_nonzero(w)),
        _log_weight=np.log(w[(w > 0) & (w != 1)]).sum(),
        _x_origin=x_origin,
        _x_offset=(x_rough - x_origin) + x_sum / (weight or 1),
        _y_origin=y_origin,
        _y_offset=(y_rough - y_origin) + dy,
        xx=xx,
        xy=yx.T - np.outer(x_sum, dy),
        yy=(y * y).sum(1) - y_sum * dy,
    )


def _products(X: np.ndarray, mean: np.ndarray, y: np.ndarray, root: np.ndarray) -> tuple[Any, ...]:
    """AᵀA, y A and root A, for A = root · (X − mean), of which a megabyte at a time is in cache."""
    n, p = X.shape
    step, weighted = max(2**17 // p, 4 * p), (root != 1).any()
    buffer, xx, yx, x_sum = np.empty_like(X[:step]), 0, 0, 0
    for start in range(0, n, step):
        span = slice(start, start + step)
        A = np.subtract(X[span], mean, out=buffer[: n - start])
        if weighted:
            A *= root[span, None]
        xx += A.T @ A
        yx += y[:, span] @ A
        x_sum += root[span] @ A
    return xx, yx, x_sum
