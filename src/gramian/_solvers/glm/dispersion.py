"""The negative binomial's theta of greatest likelihood, found on the host."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from scipy import special

from gramian._core.block import Block
from gramian._core.family import NegativeBinomial
from gramian._core.model import Params, predict
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._core.status import Status
from gramian._solvers.glm.passes import response
from gramian._solvers.glm.routes import GLMSolution, GLMSpec, fit_glm

#: The range of log theta. At its top the family is Poisson's, to six digits for a mean of 1.
_LOW, _HIGH = -14.0, 14.0


def fit_theta(rows: Rows, spec: GLMSpec) -> tuple[GLMSpec, GLMSolution, bool]:
    """The spec and the fit at the root of the profile score, and whether there is such a root."""
    from scipy.optimize import brentq

    start: Params | None = None

    def fitted(log_theta: float) -> tuple[GLMSpec, GLMSolution]:
        nonlocal start
        own = spec._replace(family=NegativeBinomial(theta=np.exp(log_theta)))
        found = fit_glm(rows, own, start)
        sound = found.status[0] < Status.NOT_CONVERGED
        start = jax.tree.map(lambda a: a[0], found.params) if sound else None
        return own, found

    def score(log_theta: float) -> float:
        own, found = fitted(log_theta)
        return float(rows.total(_block_score, own.family, found.params))

    low, high = _bracket(score := functools.cache(score))
    return *fitted(low if low == high else brentq(score, low, high, xtol=1e-10)), low != high


def _bracket(score: Callable[[float], float]) -> tuple[float, float]:
    """Outwards from theta = 1, or the end of the range twice."""
    at, way = 0.0, 2.0 if score(0.0) > 0 else -2.0
    while _LOW < at < _HIGH:
        if score(at + way) * way <= 0:
            return at, at + way
        at += way
    return at, at


@takes_sparse
def _block_score(block: Block, family: NegativeBinomial, params: Params) -> float:
    (y, offset), theta = response(block, family, 1), family.theta
    mean = family.mean(predict(params, block.X)[0] + offset)
    score = special.digamma(y + theta) - special.digamma(theta) - np.log1p(mean / theta)
    return block.w @ (score + (mean - y) / (mean + theta))[:, 0]
