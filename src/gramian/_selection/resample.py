"""How a family's predictions move from one training set to another."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.traced import TracedRows
from gramian._selection.family import Family, fit, penalties
from gramian._selection.score import residuals
from gramian._selection.validate import model_of
from gramian._solvers.penalized.routes import problem_of

#: About how many operations a batch of resamples may take. Under ``vmap`` a solver takes its
#: careful route as well as its quick one, which pays only where both are cheap.
_BATCH_WORK = 2**22


class Source(NamedTuple):
    """Where resamples come from: the rows, drawn with replacement; or, with a ``noise_std`` (k,),
    the true function's values in ``block.y`` under fresh noise."""

    block: Block
    noise_std: Array | None
    seed: Array


class Spread(NamedTuple):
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


def resample(source: Source, family: Family, *, resamples: int) -> Spread:
    block = source.block
    rows, penalty = family.pose(TracedRows(block))
    lams = family.lams
    if lams is None:
        lams = penalties(rows, *problem_of(rows, penalty, family.fit_intercept), family)
    family = dataclasses.replace(family, lams=lams)

    def one(key: Array) -> tuple[Array, ...]:
        train, tested, noise = _draw(source, key)
        found = fit(TracedRows(train), family)
        residual = residuals(block, model_of(found, family))
        return tested, residual, (residual + noise) ** 2, found.solution.status

    def add(before: _Running, keys: Array) -> tuple[_Running, Array]:
        batch = jax.vmap(one)(keys) if len(keys) > 1 else [a[None] for a in one(keys[0])]
        tested, residual, error, status = batch

        def total(values: Array) -> Array:
            return jnp.where(tested[:, None], values, 0).sum(0)

        count = before.tests + tested.sum(0)
        mean = before.mean + total(residual - before.mean) / nonzero(count)
        squares = total((residual - mean) ** 2) + before.tests * (mean - before.mean) ** 2
        after = _Running(count, mean, before.squares + squares, before.error + total(error))
        return after, status.max(0)

    (n, p), k = block.X.shape, block.y.shape[1]
    most = min(_BATCH_WORK // (n * (p * p + len(lams) * k)), 32)
    size = max(size for size in range(1, max(most, 1) + 1) if resamples % size == 0)
    keys = jax.random.split(jax.random.key(source.seed), resamples).reshape(-1, size)
    zeros = jnp.zeros((len(lams), n, k), block.y.dtype)
    end, status = lax.scan(add, _Running(zeros[0, :, :1], zeros, zeros, zeros), keys)

    weight = block.w * (end.tests[:, 0] > 0)
    parts = end.mean**2, end.squares / nonzero(end.tests), end.error / nonzero(end.tests)
    offset, variance, error = (part.sum(-1) @ weight / weight.sum() for part in parts)
    return Spread(lams, offset, variance, error, status.max(0))


def _draw(source: Source, key: Array) -> tuple[Block, Array, Array | float]:
    """The training rows, which rows (n, 1) test the fit, and the noise in their responses."""
    X, y, w = source.block
    counts = w > 0
    if source.noise_std is not None:
        noise = source.noise_std * jax.random.normal(key, (len(y), 2, y.shape[1]), y.dtype)
        return Block(X, y + noise[:, 0], w), counts[:, None], noise[:, 1]
    draws = jax.random.randint(key, w.shape, 0, counts.sum(), jnp.int32)
    times = jnp.zeros_like(w).at[draws].add(jnp.arange(len(w)) < counts.sum())
    times = times[counts.cumsum() - 1]
    return Block(X, y, w * times), (counts & (times == 0))[:, None], 0.0
