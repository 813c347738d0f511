"""Standard errors, tests and measures of fit for a GLM at its greatest likelihood."""

import functools
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family, Gaussian
from gramian._core.magnitude import nonzero
from gramian._core.model import Params, predict
from gramian._core.record import Record
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._core.spread import Spread, block_spread
from gramian._core.status import all_finite, verdict
from gramian._data.host import without_features
from gramian._solvers.glm.information import (
    CentredModel,
    Information,
    free_places,
    information,
    information_root,
    inverse_root,
    levers,
    saturated,
    uncentred,
)
from gramian._solvers.glm.passes import response
from gramian._solvers.glm.routes import GLMSpec, fit_glm
from gramian._solvers.ols.direct import doubtful
from gramian._solvers.ols.estimate import row_influence
from gramian._solvers.ols.inference import t_tests
from gramian._solvers.sandwich import Sandwich, degrees_of_tests, relative_std


class Reported(NamedTuple):
    """What a fit says of itself, and the ``eps`` of the dtype that it was found in."""

    params: Params
    mean_deviance: Array
    gap: Array
    eps: Array


class GLMEstimate(Record):
    """The centred parameters are ``root`` (m, 1 + p, K) times whitened ones, ``size`` of them free.

    ``level`` (K,) is the linear predictor of the mean of y.
    """

    model: CentredModel
    root: Array
    deviance: Array
    dispersion: Array
    level: Array
    count: Array
    size: Array
    condition: Array
    perfect: Array
    status: Array

    @property
    def dof(self) -> Array:
        return self.count - self.size

    @property
    def deviance_dof(self) -> Array:
        """A row of a multinomial has one for each class but one."""
        return self.count * max(len(self.level) - 1, 1) - self.size

    @property
    def dimensions(self) -> tuple[int, int]:
        return 1, len(self.root)

    def scores(self, block: Block) -> tuple[Array, Array]:
        ((X, y, w, *_), eta), family = self.model.at(block), self.model.family
        Z, half = levers(X, self.root), w[:, None] / (2 * nonzero(self.dispersion))
        leverage = (half * family.curvature(eta, y) * (Z * Z).sum(0))[:, 0]
        return -(Z * (half * family.gradient(eta, y))).sum(-1)[None], leverage


def glm_estimate(
    rows: Rows, family: Family, reported: Reported, fit_intercept: bool, expected: bool
) -> GLMEstimate:
    """The status is ``NOT_CONVERGED`` unless what was reported holds on these rows."""
    coef, intercept = reported.params
    # About the mean of the rows that inform the fit, which far rows may not.
    fixed = backend.stop_gradient((rows, family, reported.params))
    columns = fixed[0].summarise(_informed_spread, *fixed[1:])
    centre = columns.x_mean * fit_intercept
    total, n = without_features(rows).total(_block_size)
    # Where the dispersion is estimated, only the ratios of the weights mean anything.
    unit = n / total if family.dispersed else xp.ones_like(n)
    model = CentredModel(family, Params(coef, intercept + centre @ coef), centre, unit)
    found, weight = information(rows, model, expected), unit * total
    free = free_places(len(coef), len(intercept), fit_intercept, reference=True)
    factor = functools.partial(information_root, rows, model, expected)
    root, spectrum, error = inverse_root(
        found.matrix, free, factor if expected or family.convex else None
    )
    size = spectrum.rank.astype(n.dtype)
    dispersion = xp.ones_like(n)
    if family.dispersed:
        dispersion = found.pearson / xp.where(n > size, n - size, xp.nan)

    sizes = abs(columns.x_mean) + xp.sqrt(columns.xx / columns.weight)
    terms = (abs(intercept) + sizes @ abs(coef)).max()
    terms = terms + (not (family.quadratic or family.bounded))
    holds, perfect = _holds(reported, found, root, weight, terms, family)
    return GLMEstimate(
        model=model,
        root=root.T.reshape(-1, len(coef) + 1, len(intercept)) * xp.sqrt(dispersion),
        deviance=found.deviance,
        dispersion=dispersion,
        level=family.predictor(found.y_total / weight),
        count=n,
        size=size,
        condition=spectrum.condition,
        perfect=perfect,
        status=verdict(
            rank_deficient=size < root.shape[1],
            ill_conditioned=doubtful(error),
            not_converged=~holds,
            nonfinite_input=~all_finite((found, weight)),
        ),
    )


def likelihoods(
    rows: Rows, fit: GLMEstimate, null: GLMSpec | None, learnt_theta: bool
) -> dict[str, Array]:
    """``null`` is for an intercept alone, where an offset leaves that without a closed form."""
    family, rows, level = fit.model.family, without_features(rows), fit.level
    if null is not None:
        level = fit_glm(rows.transformed(_featureless, None, 0), null).params.intercept[0]
    dispersion = fit.deviance / fit.count if isinstance(family, Gaussian) else fit.dispersion
    log_likelihood = saturated(rows, fit.model, dispersion) - fit.deviance / (2 * dispersion)
    size = fit.size + (family.dispersed or learnt_theta)
    return {
        "null_deviance": fit.model.unit * rows.total(_block_null, family, level),
        "log_likelihood": log_likelihood,
        "aic": 2 * size - 2 * log_likelihood,
        "bic": xp.log(fit.count) * size - 2 * log_likelihood,
    }


def glm_tests(
    fit: GLMEstimate, params: Params, sandwich: Sandwich, level: Array
) -> dict[str, Array]:
    """The fields of an ``Estimates``."""
    dof = fit.dof if fit.model.family.dispersed else xp.full_like(fit.dof, xp.inf)
    shape, dof = sandwich.shape, degrees_of_tests(dof, sandwich.clusters)
    loadings, value = uncentred(fit.root, fit.model.centre), xp.vstack(params[::-1])
    stderr = relative_std(loadings.reshape(len(loadings), -1).T, shape).reshape(value.shape)
    slopes = loadings[:, 1:].T
    cov = (slopes if shape is None else slopes @ shape[..., 0]) @ slopes.mT
    return {**params._asdict(), **t_tests(value, stderr, level, dof), "cov": cov.T, "level": level}


def glm_influence(rows: Rows, fit: GLMEstimate) -> tuple[Array, ...]:
    """As for least squares, of the working weights and Pearson's residuals."""

    def of_block(block: Block) -> tuple[Array, ...]:
        ((X, y, w, *_), eta), family = fit.model.at(block, dropped=True), fit.model.family
        precision, mean = w[:, None] / fit.dispersion, family.mean(eta)
        working = family.working_weights(eta, y) / 2
        leverage = (precision * working * (levers(X, fit.root) ** 2).sum(0))[:, 0]
        # In this form a probability that rounds to 1 keeps its residual.
        pearson = -family.gradient(eta, y) / 2 * xp.sqrt(precision / nonzero(working))
        return row_influence(leverage, y - mean, pearson, fit.size)

    return rows.map(of_block)


def _holds(
    reported: Reported, found: Information, root: Array, weight: Array, terms: Array, family: Family
) -> tuple[Array, Array]:
    """Whether the deviance is as reported and can fall no further, and whether it is mere rounding.

    ``terms`` is the size of those that a linear predictor is the sum of.
    """
    K = len(found.y_total)
    rounding = 16 * reported.eps * terms * xp.sqrt(xp.trace(found.matrix[:K, :K]))
    floor = rounding**2 + 16 * reported.eps * weight * (not isinstance(family, Gaussian))
    slack = xp.sqrt(reported.eps) * found.deviance + floor
    same = abs(found.deviance - weight * reported.mean_deviance) <= slack + 2 * rounding * xp.sqrt(
        abs(found.deviance)
    )
    fall, gap = ((found.score @ root) ** 2).sum(), xp.fmin(reported.gap, 1)
    return same & (fall <= slack + 4 * abs(gap * found.deviance)), found.deviance <= floor


@takes_sparse
def _informed_spread(block: Block, family: Family, params: Params) -> Spread:
    y, offset = response(block, family, len(params.intercept))
    weights = family.working_weights(predict(params, block.X) + offset, y).sum(1)
    return block_spread(Block(block.X, y[:, :0], xp.where(block.w > 0, block.w * weights, 0)))


def _block_size(block: Block) -> tuple[Array, Array]:
    return block.w.sum(), (block.w > 0).sum(dtype=block.w.dtype)


def _featureless(block: Block, _: None) -> Block:
    return block._replace(X=xp.zeros((len(block.w), 0), block.y.dtype))


def _block_null(block: Block, family: Family, level: Array) -> Array:
    y, offset = response(block, family, len(level))
    return (block.w @ family.value(level + offset, y)).sum()
