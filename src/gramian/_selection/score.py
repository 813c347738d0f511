"""The MSE of many models on one set of rows, from its moments wherever they keep the digits."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from gramian._core.block import Block
from gramian._core.factor import Factor
from gramian._core.magnitude import nonzero
from gramian._core.model import Params, predict, squared, summary_mse
from gramian._core.moments import Moments
from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._core.summary import Summary, centred, mean_shift
from gramian._selection.parts import Union

#: Coefficients (L, p, k), with the means that they pass through or with intercepts (L, k). An
#: intercept that is formed from large means has lost the digits that a residual needs.
Model = tuple[Array, Summary | Array | None]


def score(rows: Rows, model: Model) -> tuple[Array, Array]:
    """Each model's MSE (L,), summed over the responses, and the weight of the rows."""
    if isinstance(rows, Union):
        summary = rows.summary()
        mse, cancels = _on_summary(summary, model)
        if not cancels:
            return mse, summary.weight
        if rows.gather is None:
            return _on_summary(rows.factor(), model)[0], summary.weight
        rows = rows.gather()
    return _mean(*rows.total(_on_block, model))


def residuals(block: Block, model: Model) -> Array:
    """(L, b, k)."""
    if isinstance(model[1], Summary):
        block = centred(block, model[1])
    return block.y - predict(_params(model), block.X)


def _params(model: Model) -> Params:
    coef, anchor = model
    plain = anchor is None or isinstance(anchor, Summary)
    return Params(coef, jnp.zeros_like(coef[:, 0]) if plain else anchor)


@kernel()
def _on_summary(summary: Moments | Factor, model: Model) -> tuple[Array, Array]:
    """The MSE, and whether under nine of its digits are left."""
    coef, anchor = model
    if isinstance(anchor, Summary):
        dx, dy = mean_shift(anchor, summary)
        summary = dataclasses.replace(
            summary, _x_origin=0 * dx, _x_offset=dx, _y_origin=0 * dy, _y_offset=dy
        )
    mse = summary_mse(_params(model), summary).sum(-1)
    if isinstance(summary, Factor):
        return mse, jnp.bool_(False)
    size = (summary.yy + jnp.diag(summary.xx) @ coef**2).sum(-1) / summary.weight
    return mse, (size * jnp.finfo(mse.dtype).eps ** 0.4 > mse).any()


@kernel()
def _on_block(block: Block, model: Model) -> tuple[Array, Array]:
    return squared(residuals(block, model), block.w).sum(-1), block.w.sum()


@kernel()
def _mean(total: Array, weight: Array) -> tuple[Array, Array]:
    return total / nonzero(weight), weight
