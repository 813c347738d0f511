"""The mean deviance of some rows with its penalty, and the first look at them that it needs."""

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
from gramian._data.host import ArrayRows, HostRows, without_features
from gramian._solvers.glm.passes import Design, Sums, block_sums, response
from gramian._solvers.path import PathSpec


class Objective(Record):
    """``spec`` holds the penalty on ``coef.ravel()``, and ``deviation`` (p,) the columns' sizes.

    Unless it is ``penalised``, a multinomial's first class is the reference, whose coefficients
    are zero. Its intercept always is.
    """

    rows: Rows
    design: Design
    spec: PathSpec
    weight: Array
    count: Array
    deviation: Array
    penalised: bool = static()
    width: int = static()

    def penalty(self, lam: Array) -> Penalty:
        return self.spec.penalty.on(xp.repeat(self.deviation**2, self.width)).times(lam)

    def value(self, model: Params, sums: Sums, lam: Array) -> Array:
        return sums.deviance / self.weight + self.penalty(lam).value(model.coef.reshape(-1, 1))

    def sums(self, model: Params, step: Params, curved: bool = True) -> Sums:
        curved = curved and has_hessian(self.rows, self.design.family, self.penalised)
        return self.rows.summarise(block_sums, self.design, model, step, curved)

    def free_coefficients(self) -> np.ndarray:
        """Places in ``coef.ravel()``."""
        places = np.arange(len(self.deviation) * self.width)
        return places[places % self.width >= (self.width > 1 and not self.penalised)]

    def free_intercepts(self) -> slice:
        return slice(int(self.width > 1), self.width if self.spec.fit_intercept else 0)


def has_hessian(rows: Rows, family: Family, penalised: bool) -> bool:
    """Wide and compact rows give none, since it would be larger than they are."""
    iterates = rows.compact and (penalised or rows.n_features > limits.DIRECT_SIDE)
    return family.joint or not (rows.wide or iterates)


def survey(
    rows: Rows, sample: Rows | None, family: Family, spec: PathSpec, width: int, penalised: bool
) -> tuple[Objective, Params]:
    """The objective, and a model without slopes to start from."""
    if has_hessian(rows, family, penalised):
        check_width(rows.n_features * width)
    # A centre and a size for each column need only be about right, unless the penalty uses them.
    columns = (sample if sample and not spec.penalty.standardize else rows).summarise(block_spread)
    variance = columns.xx / columns.weight
    centre = backend.stop_gradient(columns.x_mean * spec.fit_intercept)
    far = xp.any(centre**2 > 1e4 * variance)
    options = spec.penalty._replace(variance=variance)
    options = jax.tree.map(lambda a: xp.repeat(a, width) if xp.ndim(a) else a, options)

    def totals(block: Block) -> tuple[Array, ...]:
        y, offset = response(block, family, width)
        return block.w.sum(), (block.w > 0).sum(dtype=y.dtype), block.w @ y, block.w @ offset

    weight, count, y_total, offset_total = without_features(rows).total(totals)
    objective = Objective(
        rows=rows,
        design=Design(family, centre, far),
        spec=spec._replace(penalty=options),
        weight=weight,
        count=count,
        deviation=backend.stop_gradient(unit_scale(variance)),
        penalised=penalised,
        width=width,
    )
    # Half a row's worth towards the middle keeps the link finite where y never varies.
    level = family.link((y_total / weight * count + 0.25) / (count + 0.5))
    level = xp.where(family.dispersed & (y_total != 0), family.link(y_total / weight), level)
    level = (level - offset_total / weight - level[0] * family.joint) * spec.fit_intercept
    coef = objective.penalty(weight).clip(xp.zeros((len(centre) * width, 1), centre.dtype))
    return objective, backend.stop_gradient(Params(coef.reshape(-1, width), level))


def sample_of(rows: Rows) -> Rows | None:
    """Evenly spaced rows from many in memory, on which a fit is a good start."""
    if not isinstance(rows, HostRows) or rows.n_rows is None:
        return None
    if rows.n_rows < limits.SAMPLED_ROWS * max(rows.n_features, 20):
        return None
    sample = rows.subset(np.arange(0, rows.n_rows, 17)).whole()  # a prime seldom follows a cycle
    return ArrayRows.of(sample) if np.count_nonzero(sample.w) > 20 * rows.n_features else None
