"""The mean deviance of some rows with its penalty, and the first look at them that it needs."""

import functools
import math
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.model import Params
from gramian._core.moments import check_width, unit_scale
from gramian._core.penalty import Penalty
from gramian._core.record import Record, static
from gramian._core.rows import Rows
from gramian._core.spread import block_spread
from gramian._core.summary import merge
from gramian._data.host import ArrayRows, HostRows, without_features
from gramian._solvers.glm.passes import Design, Sums, block_slopes, block_sums, response
from gramian._solvers.glm.products import Held, each_block, held, held_roughly
from gramian._solvers.glm.whitening import MomentBasis, whitening
from gramian._solvers.ols.spectrum import unit_gram
from gramian._solvers.path import PathSpec

#: The intercept of a class that no row has. Its probability is zero at any x.
ABSENT = -1e30


class Products(NamedTuple):
    """What steps that form no Hessian keep from one to the next."""

    columns: MomentBasis | None
    exact: Held | None = None
    rough: Held | None = None


class Objective(Record):
    """Penalties are on ``coef.ravel()``, and ``deviation`` (p,) has the columns' sizes.

    Of a multinomial's classes only those ``present`` (K,) in the rows are fitted. The first of them
    has an intercept of zero and, unless the objective is ``penalised``, coefficients of zero.
    """

    rows: Rows
    design: Design
    spec: PathSpec
    unit_penalty: Penalty
    weight: Array
    count: Array
    deviation: Array
    present: Array
    penalised: bool = static()
    width: int = static()
    products: Products | None = None

    def penalty(self, lam: Array) -> Penalty:
        return self.unit_penalty.times(lam)

    def value(self, model: Params, sums: Sums, lam: Array) -> Array:
        return sums.deviance / self.weight + self.penalty(lam).value(model.coef.reshape(-1, 1))

    def sums(self, model: Params, step: Params, curved: bool = True) -> Sums:
        """Their ``hessian`` is one by which a step descends: the true one, if that is positive."""
        if self.products and self.products.exact:
            slopes = functools.partial(block_slopes, design=self.design, model=model, step=step)
            return functools.reduce(merge, each_block(slopes, self.products.exact.blocks))
        formed = not self.products and has_hessian(self.rows, self.design.family, self.penalised)
        curved = curved and formed
        sums = self.rows.summarise(block_sums if curved else block_slopes, self.design, model, step)
        if sums.hessian is None or sums.excess is None:
            return sums
        skip, floor = int(not self.spec.fit_intercept), xp.finfo(self.weight.dtype).eps ** 0.5
        positive, excess = sums.hessian.whole[skip:, skip:], sums.excess.whole[skip:, skip:]
        spare = unit_gram((1 - floor) * positive - excess, xp.sqrt(xp.diag(positive)))
        # The guard lets dependent columns through.
        guard = floor**1.5 * xp.eye(len(spare), dtype=spare.dtype)
        sound = xp.isfinite(backend.cholesky(spare + guard)).all()
        hessian = jax.tree.map(lambda a, b: xp.where(sound, a - b, a), sums.hessian, sums.excess)
        return sums._replace(hessian=hessian, excess=None)

    def free_intercepts(self) -> Array:
        return self._others & self.spec.fit_intercept

    def free_coefficients(self) -> Array:
        """For ``coef.ravel()``."""
        return xp.tile(self.present if self.penalised else self._others, len(self.deviation))

    @property
    def _others(self) -> Array:
        return self.present & (xp.cumsum(self.present) > (self.width > 1))


def has_hessian(rows: Rows, family: Family, penalised: bool) -> bool:
    """Wide and compact rows give none, since it would be larger than they are."""
    iterates = rows.compact and (penalised or rows.n_features > limits.DIRECT_SIDE)
    return family.joint or not (rows.wide or iterates)


def by_products(
    rows: Rows, family: Family, spec: PathSpec, width: int, penalised: bool
) -> Products | None:
    """None unless products with the Hessian are the cheaper way to a step."""
    p, unknowns = rows.n_features, rows.n_features * width
    if not (family.convex and has_hessian(rows, family, penalised)):
        return None
    if family.joint:
        large = unknowns >= limits.UNFORMED_COEFFICIENTS
    else:  # sparse rows form theirs cheaply
        large = p > limits.MAX_FEATURES or (p >= limits.UNFORMED_FEATURES and not rows.stored)
    dear = (rows.n_rows or limits.SMALL) + unknowns >= limits.UNFORMED_PRODUCTS / max(
        unknowns, 1
    ) ** 2
    if not (large and dear):
        return None
    return Products(whitening(*backend.stop_gradient((rows, spec)), penalised))


def narrowings(dtype: np.dtype) -> int:
    """How often a margin falls a hundredfold. The Hessian must keep some digits beside the last."""
    return round(-0.3 * math.log10(xp.finfo(dtype).eps))


def survey(
    rows: Rows,
    sample: Rows | None,
    family: Family,
    spec: PathSpec,
    width: int,
    penalised: bool,
    products: Products | None = None,
) -> tuple[Objective, Params]:
    """The objective, and a model without slopes to start from."""
    if not products and has_hessian(rows, family, penalised):
        check_width(rows.n_features * width)
    # A centre and a size for each column need only be about right, unless the penalty uses them.
    columns = (sample if sample and not spec.penalty.standardize else rows).summarise(block_spread)
    variance = columns.xx / columns.weight
    centre = centre_for(columns.x_mean, variance, spec.fit_intercept)
    options = spec.penalty._replace(variance=variance)
    options = jax.tree.map(lambda a: xp.repeat(a, width) if xp.ndim(a) else a, options)

    def totals(block: Block) -> tuple[Array, ...]:
        y, offset = response(block, family, width)
        y = y if family.quadratic else xp.maximum(y, 0)
        return block.w.sum(), (block.w > 0).sum(dtype=y.dtype), block.w @ y, block.w @ offset

    weight, count, y_total, offset_total = without_features(rows).total(totals)
    present = (y_total > 0) | ((y_total > 0).sum() < 2)
    # Half a row's worth towards the middle keeps the link finite where y never varies.
    mean = (y_total / weight * count + 0.25) / (count + 0.5)
    level = family.predictor(xp.where(family.dispersed & (y_total != 0), y_total / weight, mean))
    margin, eps = 0 * weight, xp.finfo(weight.dtype).eps
    if family.bounded:
        margin = family.room(level[0]) * 0.01 ** narrowings(weight.dtype)
        margin = xp.maximum(margin, 16 * eps * (family.edges[1] == 1))
    objective = Objective(
        rows=rows,
        design=Design(
            family, centre, xp.any(centre**2 > 1e4 * variance), backend.stop_gradient(margin)
        ),
        spec=spec._replace(penalty=options),
        unit_penalty=options.on(xp.repeat(variance, width)),
        weight=weight,
        count=count,
        deviation=backend.stop_gradient(unit_scale(variance)),
        present=present,
        penalised=penalised,
        width=width,
    )
    if products and backend.host:
        exact = held(rows, objective.design, width)
        rough = held_roughly(rows, objective.design, width, objective.deviation)
        objective = objective._replace(products=products._replace(exact=exact, rough=rough))
    level = levelled(objective, (level - offset_total / weight) * spec.fit_intercept)
    coef = objective.penalty(weight).clip(xp.zeros((len(centre) * width, 1), centre.dtype))
    return objective, backend.stop_gradient(Params(coef.reshape(-1, width), level))


def centre_for(mean: Array, variance: Array, fit_intercept: bool) -> Array:
    """The means that are large beside their column's deviation, and zero for the others.

    A few far rows draw the mean away from the rest, which may be the only ones that count.
    """
    return backend.stop_gradient(xp.where(mean**2 > 16 * variance, mean, 0) * fit_intercept)


def levelled(objective: Objective, intercept: Array) -> Array:
    """A multinomial's intercepts as the objective holds them."""
    if not objective.design.family.joint:
        return intercept
    return xp.where(objective.present, intercept - intercept[objective.present.argmax()], ABSENT)


def sample_of(rows: Rows) -> Rows | None:
    """Evenly spaced rows from many in memory, on which a fit is a good start."""
    if not isinstance(rows, HostRows) or rows.n_rows is None:
        return None
    if rows.n_rows < limits.SAMPLED_ROWS * max(rows.n_features, 20):
        return None
    sample = rows.subset(np.arange(0, rows.n_rows, 17)).whole()  # a prime seldom follows a cycle
    return ArrayRows.of(sample) if np.count_nonzero(sample.w) > 20 * rows.n_features else None
