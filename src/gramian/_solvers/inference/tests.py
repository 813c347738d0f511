"""From the sampling distribution of the parameters to their standard errors and tests."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.tails import critical_value, f_tail
from gramian._solvers.inference.aliasing import Aliasing
from gramian._solvers.inference.effective import EffectiveDof
from gramian._solvers.inference.sandwich import relative_std


class Sampling(NamedTuple):
    """The parameters ``value`` (d, k) vary as ``unit`` (k,) · ``loadings`` (d, m) · whitened ones.

    Those have the ``shape``. The intercept is first, and a multinomial's classes run fastest. The
    tests have ``dof`` degrees of freedom, unless there are ``effective`` ones.
    """

    value: Array
    loadings: Array
    unit: Array
    shape: Array | None
    dof: Array
    effective: EffectiveDof | None
    aliasing: Aliasing | None

    def within(self, projection: Array, rank: Array) -> tuple[Array, Array]:
        """What multiplies Wald's F on a subspace, and its degrees of freedom."""
        if self.effective is None:
            return xp.ones_like(self.dof), self.dof
        return self.effective.within(projection, rank, self.dof)


class Tests(NamedTuple):
    """Each is (1 + p, k), with a multinomial's classes for the responses. ``cov`` is (p, p, k)."""

    stderr: Array
    tvalue: Array
    pvalue: Array
    lower: Array
    upper: Array
    dof: Array | None
    cov: Array | None


def t_tests(sampling: Sampling, level: Array, classes: int = 1, with_cov: bool = True) -> Tests:
    """A parameter that is not identified, or whose variance the residuals miss, has NaN."""
    value, loadings, unit, shape, dof, effective, aliasing = sampling
    known = xp.ones((len(value), 1), bool)
    if aliasing is not None:
        known = xp.repeat(aliasing.identified(), classes)[:, None]
    if effective is not None and backend.host and not effective.used:
        effective = None
    if effective is not None:
        dof = xp.where(effective.used, effective.along(loadings), dof)[:, None]
        known, dof = known & ~xp.isnan(dof), xp.nan_to_num(dof, nan=1)
    # NaN is put in last, where it cannot spoil the derivatives of the other parameters.
    stderr = unit * relative_std(loadings, shape)
    t, margin = value / xp.where(known, stderr, 1), critical_value(level, dof) * stderr

    def column(values: Array) -> Array:
        return xp.where(known, values + xp.zeros_like(value), xp.nan).reshape(
            len(value) // classes, -1
        )

    cov = None
    if with_cov:
        slopes = loadings.reshape(len(value) // classes, classes, -1)[1:].swapaxes(0, 1)
        cov = ((slopes if shape is None else slopes @ shape.T) @ slopes.mT).T * unit**2
        mask = known.reshape(-1, classes)[1:]
        cov = xp.where(mask[:, None] & mask, cov, xp.nan)
    columns = stderr, t, f_tail(t, 1, dof), value - margin, value + margin
    return Tests._make([*map(column, columns), None if effective is None else column(dof), cov])
