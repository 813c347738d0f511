"""A low degree's problem in the shape of a high one's, so that all degrees share their kernels.

Each column that the low degree lacks gives way to a stand-in, of unit variance and uncorrelated
with y and all the others. Unlike a column of zeros, it harms neither rank nor condition.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from gramian._core.factor import Factor
from gramian._core.moments import Moments
from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._core.summary import Summary


class Leading(Rows):
    """The summaries of tall ``rows``, with stand-ins where ``active`` (p,) is 0."""

    rereadable = False
    has_factor = True

    def __init__(self, rows: Rows, active: Array) -> None:
        self.rows, self.active = rows, active
        self.n_rows, self.n_features = rows.n_rows, rows.n_features
        self.n_responses = rows.n_responses

    def moments(self) -> Moments:
        return _moments(self.rows.moments(), self.active)

    def factor(self) -> Factor:
        return _factor(self.rows.factor(), self.active)

    def branch(self, *arguments: Any) -> Any:
        return self.rows.branch(*arguments)


@kernel()
def _moments(m: Moments, active: Array) -> Moments:
    xx = m.xx * jnp.outer(active, active) + jnp.diag(m.weight * (1 - active))
    return dataclasses.replace(m, xx=xx, xy=m.xy * active[:, None], **_means(m, active))


@kernel()
def _factor(factor: Factor, active: Array) -> Factor:
    # The leading columns of a triangle are zero in the rows that the stand-ins take. What y had
    # there moves to the last rows, as residual.
    p, k = len(active), factor.ry.shape[1]
    own = jnp.pad(active, (0, k))[:, None]
    rx = factor.rx * active + jnp.eye(p + k, p, dtype=own.dtype) * (1 - own) * factor.weight**0.5
    squares = ((factor.ry * (1 - own)) ** 2).sum(0)
    residual = jnp.sqrt(jnp.where(squares == 0, 1, squares)) * (squares != 0)
    ry = (factor.ry * own).at[p:].set(jnp.diag(residual))
    return dataclasses.replace(factor, rx=rx, ry=ry, **_means(factor, active))


def _means(summary: Summary, active: Array) -> dict[str, Any]:
    return {"_x_origin": summary._x_origin * active, "_x_offset": summary._x_offset * active}
