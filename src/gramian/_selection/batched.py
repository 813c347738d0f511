"""Many small ridge fits in a few calls of NumPy, which one at a time would cost far more."""

from collections.abc import Callable

import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._solvers.path import PathSpec


def batched_residuals(
    block: Block,
    y: Array,
    w: Array,
    spec: PathSpec,
    active: Array | None,
    alone: Callable[[tuple[Array, Array]], tuple[Array, Array]],
) -> tuple[Array, Array]:
    """The residuals (B, L, n, k) on the ``block`` of the fits to each of ``y`` and ``w``, and their
    statuses. A fit whose normal equation keeps under ten digits is left to ``alone``."""
    assert spec.lams is not None
    own = slice(None) if active is None else np.flatnonzero(active)
    X, share = block.X[:, own], (w / w.sum(1, keepdims=True))[:, None]
    origin, height = X.mean(0), block.y.mean(0)
    deviations = (X - origin) - share @ (X - origin)
    variance = (share @ deviations**2)[:, 0]
    level = share @ (y - height) + height if spec.fit_intercept else 0
    X = deviations if spec.fit_intercept else X
    weighted = X.mT * share
    l2 = spec.penalty.on(xp.ones(block.X.shape[1])).l2[own, 0]
    l2 = l2 * np.where(spec.penalty.standardize, variance, 1)
    identity = np.eye(X.shape[-1])
    matrix = (weighted @ X)[:, None] + (spec.lams[:, None] * l2[:, None])[..., None] * identity
    # The shift keeps a singular matrix from raising, and changes none of those digits.
    diagonal = np.diagonal(matrix, 0, -2, -1) + np.finfo(float).tiny
    scale = diagonal[..., None] ** -0.5
    inverse = np.linalg.inv(scale * matrix * scale.mT + 4 * np.finfo(float).eps * identity)
    coef = scale * (inverse @ (scale * (weighted @ (y - level))[:, None]))
    residual = (block.y - level)[..., None, :, :] - X[..., None, :, :] @ coef
    # A column that is constant in a resample has only rounding for its variance.
    varies = (variance > 1e-10 * block.X[:, own].var(0)).all(1)
    sound = varies & (np.abs(inverse).max((1, 2, 3), initial=0) < 1e5)
    status = np.zeros(coef.shape[:2], np.int32)
    for i in np.flatnonzero(~sound):
        residual[i], status[i] = alone((y[i], w[i]))
    return residual, xp.asarray(status)
