"""The extreme eigenvalues of the MSE's Hessian in θ."""

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.moments import Moments
from gramian._core.rows import Rows, in_products
from gramian._core.sparse import takes_sparse
from gramian._core.spread import Spread
from gramian._solvers.descent.coordinates import Coordinates

#: Each is a pass over the rows. The fewer leave the estimate low by up to about a tenth.
_LANCZOS_STEPS, _ROUGH_STEPS = 32, 6


def curvature(
    rows: Rows, summary: Moments | Spread, z: Coordinates, fit_intercept: bool, rough: bool
) -> tuple[Array, Array]:
    """The largest and the smallest; for many features, a Lanczos estimate and 0."""
    mean = xp.append(z.mean_of(summary), xp.ones_like(summary.weight))
    if isinstance(summary, Moments) and rows.n_features <= limits.EXACT_CURVATURE:
        gram = xp.pad(summary.xx / xp.outer(z.scale, z.scale), (0, 1))
        hessian = 2 * (gram + summary.weight * xp.outer(mean, mean)) / summary.weight
        values = xp.linalg.eigvalsh(hessian if fit_intercept else hessian[:-1, :-1])
        return nonzero(values[-1]), xp.maximum(values[0], 0)

    free = (xp.arange(len(mean)) < rows.n_features) | fit_intercept

    def lanczos(state: tuple[Array, ...], _: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        v, previous, beta = state
        if isinstance(summary, Moments):
            image = xp.pad(summary.xx @ (v[:-1] / z.scale) / z.scale, (0, 1))
            image = image + summary.weight * mean * (mean @ v)
        else:
            image = rows.total(_block_times, v, z)
        image = 2 * image / summary.weight * free
        alpha = v @ image
        rest = image - alpha * v - beta * previous
        beta = xp.linalg.norm(rest)
        return (rest / nonzero(beta), v, beta), (alpha, beta)

    # A chirp is far from orthogonal to any direction that real data favour.
    v = (xp.cos(xp.arange(len(mean), dtype=mean.dtype) ** 2 * 0.618) + 0.01) * free
    zero = xp.zeros_like(summary.weight)
    start: tuple[Array, ...] = v / xp.linalg.norm(v), xp.zeros_like(v), zero
    steps = xp.arange(_ROUGH_STEPS if rough else _LANCZOS_STEPS)
    diagonal, beside = backend.scan(lanczos, start, steps)[1]
    tridiagonal = xp.diag(diagonal) + xp.diag(beside[:-1], -1) + xp.diag(beside[:-1], 1)
    return nonzero(xp.linalg.eigvalsh(tridiagonal)[-1]), zero


@takes_sparse
@in_products
@kernel()
def _block_times(block: Block, v: Array, z: Coordinates) -> Array:
    block, rest = z.deferred(block, reach=1e4)
    coef = v[:-1] * rest.inverse
    weighted = block.w * (block.X @ coef + (v[-1] - rest.centre @ coef))
    total = weighted.sum()
    image = backend.dot(weighted, block.X)
    return xp.append((image - total * rest.centre) * rest.inverse, total)
