"""How a path's predictions move from one training set to another."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._data.block_rows import BlockRows
from gramian._selection.batched import batched_residuals
from gramian._selection.estimators import PathEstimator
from gramian._selection.nested import restricted
from gramian._selection.squared_error import residuals
from gramian._solvers.path import PathSpec, penalties, pose

#: About how many operations a batch of resamples may take. Under ``vmap`` a solver takes its
#: careful route as well as its quick one, which pays only where both are cheap.
_BATCH_WORK = 2**22


class Population(NamedTuple):
    """Where resamples come from: the rows, drawn with replacement; or, with a ``noise_std`` (k,),
    the true function's values in ``block.y`` under fresh noise."""

    block: Block
    noise_std: Array | None
    seed: Array


class Decomposition(NamedTuple):
    """All are (L,). ``offset`` is the squared distance of the mean prediction from ``block.y``."""

    lams: Array
    offset: Array
    variance: Array
    error: Array
    status: Array


class _Running(NamedTuple):
    """Over the resamples that test a row: their ``tests`` (n, 1); and (L, n, k) the ``mean``
    residual, the sum of ``squares`` about it, and the sum of squared test errors."""

    tests: Array
    mean: Array
    squares: Array
    error: Array


@kernel("resamples")
def resample(
    population: Population, spec: PathSpec, active: Array | None, *, resamples: int
) -> Decomposition:
    block, lams = population.block, spec.lams
    if lams is None:
        rows, own = restricted(BlockRows(block=block), spec, active)
        lams = penalties(*pose(rows, own), own)
    spec = spec._replace(lams=lams)

    def alone(train: tuple[Array, Array]) -> tuple[Array, Array]:
        rows = BlockRows(block=block._replace(y=train[0], w=train[1]))
        found = PathEstimator(spec=spec, active=active).fit(rows, None)
        return residuals(block, found.params, found.centre), found.status

    def add(before: _Running, keys: Array) -> tuple[_Running, Array]:
        y, w, tested, noise = _draws(population, keys)
        if batched:
            residual, status = batched_residuals(block, y, w, spec, active, alone)
        else:
            residual, status = backend.map(alone, (y, w), at_once=len(keys) > 1)
        error = (residual + noise[:, None]) ** 2

        def total(values: Array) -> Array:
            return xp.where(tested[:, None], values, 0).sum(0)

        count = before.tests + tested.sum(0)
        mean = before.mean + total(residual - before.mean) / nonzero(count)
        squares = total((residual - mean) ** 2) + before.tests * (mean - before.mean) ** 2
        after = _Running(count, mean, before.squares + squares, before.error + total(error))
        return after, status.max(0)

    (n, p), k = block.X.shape, block.y.shape[1]
    batched = backend.host and not spec.iterative and p <= min(limits.FEW_FEATURES, n)
    most = min(_BATCH_WORK // (n * (p * p + len(lams) * k)), 256 if batched else 32)
    size = max(size for size in range(1, max(most, 1) + 1) if resamples % size == 0)
    keys = backend.split(backend.key(population.seed), resamples)
    keys = keys.reshape(-1, size, *keys.shape[1:])
    zeros = xp.zeros((len(lams), n, k), block.y.dtype)
    end, status = backend.scan(add, _Running(zeros[0, :, :1], zeros, zeros, zeros), keys)

    weight = block.w * (end.tests[:, 0] > 0)
    parts = end.mean**2, end.squares / nonzero(end.tests), end.error / nonzero(end.tests)
    offset, variance, error = (part.sum(-1) @ weight / weight.sum() for part in parts)
    return Decomposition(lams, offset, variance, error, status.max(0))


def _draws(population: Population, keys: Array) -> tuple[Array, Array, Array, Array]:
    """For each key: y and the weights to train on, which rows (n, 1) test, and their noise."""
    y, w = population.block.y, population.block.w
    (n, k), count, counts = y.shape, len(keys), w > 0

    def each(draw: Callable[[Array], Array]) -> Array:
        return draw(keys) if backend.host else backend.map(draw, keys, at_once=True)

    if population.noise_std is not None:
        noise = population.noise_std * each(lambda key: backend.normal(key, (n, 2, k), y.dtype))
        w, tested = (xp.broadcast_to(a, (count, n)) for a in (w, counts))
        return y + noise[:, :, 0], w, tested[..., None], noise[:, :, 1]
    draws = each(lambda key: backend.integers(key, n, counts.sum()))
    drawn = xp.where(xp.arange(n) < counts.sum(), draws, n) + (n + 1) * xp.arange(count)[:, None]
    times = backend.bincount(drawn.ravel(), count * (n + 1)).reshape(count, -1).astype(w.dtype)
    times = times[:, counts.cumsum() - 1]
    tested, none = counts & (times == 0), xp.zeros((count, 1, 1), y.dtype)
    return xp.broadcast_to(y, (count, n, k)), w * times, tested[..., None], none
