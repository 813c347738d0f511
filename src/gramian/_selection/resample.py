"""How a path's predictions move from one training set to another."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._data.block_rows import BlockRows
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

    def one(key: Array) -> tuple[Array, ...]:
        train, tested, noise = _draw(population, key)
        found = PathEstimator(spec=spec, active=active).fit(BlockRows(block=train), None)
        residual = residuals(block, found.params, found.centre)
        return tested, residual, (residual + noise) ** 2, found.status

    def add(before: _Running, keys: Array) -> tuple[_Running, Array]:
        tested, residual, error, status = backend.map(one, keys, at_once=len(keys) > 1)

        def total(values: Array) -> Array:
            return xp.where(tested[:, None], values, 0).sum(0)

        count = before.tests + tested.sum(0)
        mean = before.mean + total(residual - before.mean) / nonzero(count)
        squares = total((residual - mean) ** 2) + before.tests * (mean - before.mean) ** 2
        after = _Running(count, mean, before.squares + squares, before.error + total(error))
        return after, status.max(0)

    (n, p), k = block.X.shape, block.y.shape[1]
    most = min(_BATCH_WORK // (n * (p * p + len(lams) * k)), 32)
    size = max(size for size in range(1, max(most, 1) + 1) if resamples % size == 0)
    keys = backend.split(backend.key(population.seed), resamples)
    keys = keys.reshape(-1, size, *keys.shape[1:])
    zeros = xp.zeros((len(lams), n, k), block.y.dtype)
    end, status = backend.scan(add, _Running(zeros[0, :, :1], zeros, zeros, zeros), keys)

    weight = block.w * (end.tests[:, 0] > 0)
    parts = end.mean**2, end.squares / nonzero(end.tests), end.error / nonzero(end.tests)
    offset, variance, error = (part.sum(-1) @ weight / weight.sum() for part in parts)
    return Decomposition(lams, offset, variance, error, status.max(0))


def _draw(population: Population, key: Array) -> tuple[Block, Array, Array | float]:
    """The training rows, which rows (n, 1) test the fit, and the noise in their responses."""
    block = population.block
    y, w = block.y, block.w
    counts = w > 0
    if population.noise_std is not None:
        noise = population.noise_std * backend.normal(key, (len(y), 2, y.shape[1]), y.dtype)
        return block._replace(y=y + noise[:, 0]), counts[:, None], noise[:, 1]
    draws = backend.integers(key, len(w), counts.sum())
    drawn = xp.where(xp.arange(len(w)) < counts.sum(), draws, len(w))
    times = backend.bincount(drawn, len(w) + 1).astype(w.dtype)
    times = times[counts.cumsum() - 1]
    return block._replace(w=w * times), (counts & (times == 0))[:, None], 0.0
