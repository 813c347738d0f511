"""Standard errors, tests and measures of fit for a GLM at its greatest likelihood."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family, Gaussian
from gramian._core.magnitude import nonzero
from gramian._core.model import Params, predict
from gramian._core.record import Record, static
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
from gramian._solvers.inference.aliasing import Aliasing, aliasing_of
from gramian._solvers.inference.sandwich import Sandwich, root_of
from gramian._solvers.inference.tests import Sampling, Tests, t_tests
from gramian._solvers.ols.direct import doubtful
from gramian._solvers.ols.estimate import row_influence


class Reported(NamedTuple):
    """What a fit says of itself, and the ``eps`` of the dtype that it was found in."""

    params: Params
    mean_deviance: Array
    gap: Array
    eps: Array


class GLMEstimate(Record):
    """The centred parameters are ``root`` (m, 1 + p, K) times whitened ones, ``size`` of them free.

    ``level`` (K,) is the linear predictor of the mean of y. The ``dispersion`` is 1 unless the
    model is ``dispersed``.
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
    weight: Array
    aliasing: Aliasing | None
    counted: bool = static()
    dispersed: bool = static()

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

    @property
    def used(self) -> Array:
        return xp.arange(len(self.root)) < self.size

    @property
    def loadings(self) -> Array:
        return uncentred(self.root, self.model.centre).reshape(len(self.root), -1).T

    def scores(self, block: Block) -> tuple[Array, Array]:
        ((X, y, w, *_), eta), family = self.model.at(block), self.model.family
        Z, half = levers(X, self.root), w[:, None] / (2 * nonzero(self.dispersion))
        Y, weights = self._information(Z, eta, y, family.curvature)
        leverage = (half * weights * (Y * Y).sum(0)).sum(1)
        return -(Z * (half * family.gradient(eta, y))).sum(-1)[None], leverage

    def roots(self, block: Block, expected: bool = False) -> Array:
        ((X, y, w, *_), eta), family = self.model.at(block), self.model.family
        curvature = family.working_weights if expected else family.curvature
        Y, weights = self._information(levers(X, self.root), eta, y, curvature)
        return xp.moveaxis(
            Y * root_of(w[:, None] * weights / (2 * nonzero(self.dispersion))), 0, -1
        )

    def _information(
        self, Z: Array, eta: Array, y: Array, curvature: Callable[[Array, Array], Array]
    ) -> tuple[Array, Array]:
        """Vectors (m, b, K) and weights (b, K), whose weighted squares sum to a row's Hessian."""
        if not self.model.family.joint:
            return Z, curvature(eta, y)
        mean = self.model.family.mean(eta)
        return Z - (Z * mean).sum(-1, keepdims=True), 2 * mean


class Likelihoods(NamedTuple):
    null_deviance: Array
    log_likelihood: Array
    aic: Array
    bic: Array


def glm_estimate(
    rows: Rows,
    family: Family,
    reported: Reported,
    fit_intercept: bool,
    expected: bool,
    weight_type: str | None = None,
    quasi: bool = False,
) -> GLMEstimate:
    """The status is ``NOT_CONVERGED`` unless what was reported holds on these rows.

    A ``quasi`` model estimates the dispersion of a family that would fix it.
    """
    coef, intercept = reported.params
    # About the mean of the rows that inform the fit, which far rows may not.
    fixed = backend.stop_gradient((rows, family, reported.params))
    columns = fixed[0].summarise(_informed_spread, *fixed[1:])
    centre = columns.x_mean * fit_intercept
    total, n = without_features(rows).total(_block_size)
    n = total if weight_type == "counts" else n
    # Where the family has a scale of its own, only the ratios of the weights mean anything.
    unit = n / total if family.dispersed or weight_type == "sampling" else xp.ones_like(n)
    model = CentredModel(family, Params(coef, intercept + centre @ coef), centre, unit)
    found, weight = information(rows, model, expected), unit * total
    free = free_places(len(coef), len(intercept), fit_intercept, reference=True)
    factor = functools.partial(information_root, rows, model, expected)
    root, spectrum, error = inverse_root(
        found.matrix, free, factor if expected or family.convex else None
    )
    size = spectrum.rank.astype(n.dtype)
    dispersion = xp.ones_like(n)
    if family.dispersed or quasi:
        pearson = rows.total(_block_pearson, model) if quasi else found.pearson
        dispersion = pearson / xp.where(n > size, n - size, xp.nan)

    sizes = abs(columns.x_mean) + xp.sqrt(columns.xx / columns.weight)
    terms = (abs(intercept) + sizes @ abs(coef)).max()
    terms = terms + (not (family.quadratic or family.bounded))
    holds, perfect = _holds(reported, found, root, weight, terms, family)
    step = max(len(intercept) - 1, 1)  # every class has the same dependence, so the last serves
    last_class = slice(step * (1 + fit_intercept) - 1, None, step)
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
        weight=total,
        aliasing=aliasing_of(spectrum, centre, places=last_class),
        counted=weight_type == "counts",
        dispersed=family.dispersed or quasi,
        status=verdict(
            rank_deficient=size < root.shape[1],
            ill_conditioned=doubtful(error),
            not_converged=~holds,
            nonfinite_input=~all_finite((found, weight)),
        ),
    )


def likelihoods(
    rows: Rows, fit: GLMEstimate, null: GLMSpec | None, counts: Rows | None, learnt_theta: bool
) -> Likelihoods:
    """``null`` is for an intercept alone, where an offset leaves that without a closed form."""
    family, rows, level = fit.model.family, without_features(rows), fit.level
    if null is not None:
        level = fit_glm(rows.transformed(_featureless, None, 0), null).params.intercept[0]
    dispersion = fit.deviance / fit.count if isinstance(family, Gaussian) else fit.dispersion
    if counts is None:
        peak = saturated(rows, fit.model, dispersion, fit.counted)
    else:
        peak = without_features(counts).total(_block_peak, family)
    value = peak - fit.deviance / (2 * dispersion)
    if fit.dispersed and not family.dispersed:  # no distribution has such a variance
        value = xp.full_like(value, xp.nan)
    size = fit.size + (family.dispersed or learnt_theta)
    return Likelihoods(
        null_deviance=fit.model.unit * rows.total(_block_null, family, level),
        log_likelihood=value,
        aic=2 * size - 2 * value,
        bic=xp.log(fit.count) * size - 2 * value,
    )


def glm_tests(
    fit: GLMEstimate, params: Params, sandwich: Sandwich, level: Array
) -> tuple[Sampling, Tests]:
    sampling = Sampling(
        value=xp.vstack(params[::-1]).reshape(-1, 1),
        loadings=fit.loadings,
        unit=xp.ones(1, fit.dof.dtype),
        shape=sandwich.shape,
        dof=sandwich.test_dof(fit.dof if fit.dispersed else xp.full_like(fit.dof, xp.inf)),
        effective=sandwich.effective,
        aliasing=fit.aliasing,
    )
    return sampling, t_tests(sampling, level, classes=len(fit.level))


def pearson_residuals(block: Block, model: CentredModel) -> tuple[Array, Array, Array]:
    """Those (b, K), their skewness, and the variance's second derivative over the weight.

    The last two are exact for a variance that is quadratic in the mean.
    """
    ((_, y, w, *_), eta), variance = model.at(block), model.family.variance
    mean, w = model.family.mean(eta), w[:, None]
    step, own = xp.maximum(abs(mean), 1), xp.maximum(variance(mean), xp.finfo(w.dtype).tiny ** 0.5)
    above, below = variance(mean + step), variance(mean - step)
    skewness = (above - below) / (2 * step) / xp.sqrt(own * nonzero(w))
    return (y - mean) * root_of(w / own), skewness, (above - 2 * own + below) / step**2 / nonzero(w)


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


def _block_pearson(block: Block, model: CentredModel) -> Array:
    return (pearson_residuals(block, model)[0] ** 2).sum()


def _block_size(block: Block) -> tuple[Array, Array]:
    return block.w.sum(), (block.w > 0).sum(dtype=block.w.dtype)


def _featureless(block: Block, _: None) -> Block:
    return block._replace(X=xp.zeros((len(block.w), 0), block.y.dtype))


def _block_peak(block: Block, family: Family) -> Array:
    """The saturated log-likelihood of counts. As in R, a weight repeats a row with its trials."""
    trials = block.y.sum(1, keepdims=True)
    shares = block.y[:, : None if family.joint else 1] / nonzero(trials)
    return (block.w @ family.saturated(shares, trials)).sum()


def _block_null(block: Block, family: Family, level: Array) -> Array:
    y, offset = response(block, family, len(level))
    return xp.maximum((block.w @ family.value(level + offset, y)).sum(), 0)
