"""The negative binomial's theta of greatest likelihood, as the root of its profile score."""

from typing import NamedTuple

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._core.status import verdict
from gramian._solvers.glm.implicit import minimiser
from gramian._solvers.glm.newton import begin, newton
from gramian._solvers.glm.objective import Objective, survey
from gramian._solvers.glm.passes import Design, predictor, response
from gramian._solvers.glm.routes import GLMSolution, GLMSpec, fit_glm

#: log theta is sought from minus this to this above the log of the mean, where the variance is
#: Poisson's to six digits.
_RANGE = 14.0


class ThetaFit(NamedTuple):
    """``interior`` is whether the likelihood has a maximum in theta."""

    theta: Array
    solution: GLMSolution
    interior: Array


class _Bracket(NamedTuple):
    """The last log theta with its score and model, the last with the other sign, and the next."""

    at: Array
    score: Array
    model: Params
    other: Array
    other_score: Array
    following: Array
    tries: Array


def fit_theta(rows: Rows, spec: GLMSpec) -> ThetaFit:
    """For one penalty. The theta in ``spec`` is not used."""
    assert spec.path.lams is not None
    objective, start = survey(rows, None, spec.family, spec.path, 1, spec.penalised)
    fixed, lam = backend.stop_gradient((objective, spec.path.lams[0]))
    mean = fixed.rows.total(lambda block: block.w @ block.y[:, 0]) / fixed.weight
    top, tol = _RANGE + xp.log(xp.maximum(mean, 1)), xp.finfo(lam.dtype).eps ** 0.65

    def advance(last: _Bracket) -> _Bracket:
        """Outwards from theta = 1 until the sign changes, then by Anderson and Björck's secants."""
        at, own = last.following, _with_theta(fixed, last.following)
        end = newton(own, begin(own, last.model), lam, spec.max_iter)
        score = own.rows.total(_block_score, own.design, end.model)
        crossed, shrink = xp.sign(score) * last.score < 0, 1 - score / nonzero(last.score)
        other = xp.where(crossed, last.at, last.other)
        kept = last.other_score * xp.where(shrink > 0, shrink, 0.5)
        other_score = xp.where(crossed, last.score, kept)
        secant = at + (other - at) * score / (score - other_score)
        following = xp.where(
            other_score != 0, secant, xp.clip(at + 2 * xp.sign(score), -_RANGE, top)
        )
        model = jax.tree.map(lambda a, b: xp.where(end.converged, a, b), end.model, start)
        return _Bracket(at, score, model, other, other_score, following, last.tries + 1)

    def going(now: _Bracket) -> Array:
        return (xp.abs(now.following - now.at) > tol) & (now.tries < 100)

    zero = xp.zeros_like(lam)
    first = _Bracket(zero + 1, zero, start, zero, zero, zero, xp.int32(0))
    end = backend.while_loop(going, advance, first)
    interior = (end.other_score != 0) | (end.score == 0)

    def following() -> Array:
        """A Newton step on the score moves as its root does."""

        def profile(log_theta: Array) -> Array:
            own = _with_theta(objective, log_theta)
            model = minimiser(own, xp.asarray(spec.path.lams)[0], end.model)
            return rows.total(_block_score, own.design, model)

        score, slope = jax.jvp(profile, (end.following,), (xp.ones_like(lam),))
        return -score / backend.stop_gradient(xp.where(interior, slope, xp.inf))

    theta, (coef, level) = xp.exp(backend.with_derivative(end.following, following)), end.model
    near = Params(coef, level - fixed.design.centre @ coef)
    found = fit_glm(rows, spec._replace(family=spec.family._replace(theta=theta)), near)
    status = xp.maximum(found.status, verdict(not_converged=~interior))
    return ThetaFit(theta, found._replace(status=status), interior)


def _with_theta(objective: Objective, log_theta: Array) -> Objective:
    family = objective.design.family._replace(theta=xp.exp(log_theta))
    return objective._replace(design=objective.design._replace(family=family))


@takes_sparse
def _block_score(block: Block, design: Design, model: Params) -> Array:
    """The log-likelihood's slope in log theta, in terms that do not cancel where theta is large."""
    (y, offset), theta = response(block, design.family, 1), vars(design.family)["theta"]
    mean = design.family.mean(predictor(*design.centred(block.X), model) + offset)
    u = (y - mean) / (mean + theta)
    near = xp.where(xp.abs(u) < 0.01, u, 0)
    series = sum(-((-near) ** k) / k for k in range(2, 10))
    bend = xp.where(xp.abs(u) < 0.01, series, xp.log((y + theta) / (mean + theta)) - u)
    score = theta * (bend + _digamma_rest(theta) - _digamma_rest(y + theta)) + y / (y + theta) / 2
    return block.w @ score[:, 0]


def _digamma_rest(x: Array) -> Array:
    """log x − ψ(x) − 1 / 2x."""
    s = xp.maximum(x, 20) ** -2
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    return xp.where(x > 20, series, xp.log(x) - backend.digamma(x) - 0.5 / x)
