"""A generalised linear model at one penalty or along a path, with its warnings."""

from typing import TypedDict

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.family import Family
from gramian._core.status import Status
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._data.warn import warn
from gramian._models.options.types import Integer
from gramian._results.glm import GLMFit, GLMPath
from gramian._solvers.glm.dispersion import fit_theta
from gramian._solvers.glm.routes import GLMSolution, GLMSpec, fit_glm


class _Fields(TypedDict):
    """Those that a fit and a path share."""

    coef: Array
    intercept: Array
    status: Array
    l1_ratio: Array
    mean_deviance: Array
    gap: Array
    iterations: Array
    classes: tuple[str | float | int, ...] | None
    _family: Family
    _offset: bool
    _fit_intercept: bool
    _bounded: bool


def glm_fit(data: Dataset, spec: GLMSpec, learn_theta: bool = False) -> GLMFit:
    """At the spec's one penalty."""
    with narrow_blas(data.rows, data.rows.n_features * spec.width):
        if learn_theta:
            theta, found, interior = data.run(fit_theta, spec)
            spec = spec._replace(family=spec.family._replace(theta=theta))
        else:
            found = data.run(fit_glm, spec)
    if backend.host and found.status[0] != Status.OK:
        if learn_theta and not interior and found.status[0] == Status.NOT_CONVERGED:
            warn(
                f"The likelihood still rises at theta = {theta:.3g}. If that is large, the counts "
                'vary no more than Poisson\'s: use family="poisson".'
            )
        else:
            warn(_doubt(data, spec, found, 0))
    return fit_of(data, spec, found, 0)._replace(_learnt_theta=learn_theta)


def fit_of(data: Dataset, spec: GLMSpec, found: GLMSolution, index: Integer | slice) -> GLMFit:
    """The fit at one of the penalties."""
    one = jax.tree.map(lambda values: values[index], found)
    return data.deliver(GLMFit(lam=one.lams, **_fields(data, spec, one)))


def path_of(data: Dataset, spec: GLMSpec) -> GLMPath:
    """One warning, about the worst of its fits, stands for all that are doubtful."""
    with narrow_blas(data.rows, data.rows.n_features * spec.width):
        found = data.run(fit_glm, spec)
    if backend.host and (doubtful := np.count_nonzero(found.status)):
        worst = int(found.status.argmax())
        warn(
            f"{doubtful} of {len(found.lams)} fits on the path {'are' if doubtful > 1 else 'is'} "
            f"not OK. At lam={found.lams[worst]:.3g}: {_doubt(data, spec, found, worst)}"
        )
    return data.deliver(GLMPath(lams=found.lams, **_fields(data, spec, found)))


def _fields(data: Dataset, spec: GLMSpec, found: GLMSolution) -> _Fields:
    return _Fields(
        coef=found.params.coef,
        intercept=found.params.intercept,
        status=found.status,
        l1_ratio=xp.asarray(spec.path.penalty.l1_ratio)[()],
        mean_deviance=found.deviance,
        gap=found.gap,
        iterations=found.iterations,
        classes=data.classes,
        _family=spec.family,
        _offset=data.rows.has_offset,
        _fit_intercept=spec.path.fit_intercept,
        _bounded=spec.path.penalty.bounds is not None,
    )


def _doubt(data: Dataset, spec: GLMSpec, found: GLMSolution, index: int) -> str:
    """Why the fit at this penalty is not OK, and what to do."""
    status, family = found.status[index], spec.family
    if status == Status.DIVERGED:
        return _separation(data, family, found.escape[index])
    if found.on_edge[index]:
        return (
            f"The likelihood is greatest on the boundary, where the {family.link.name} link puts "
            "some rows' means at the end of their range. This is the fit there, for which standard "
            f"errors do not hold. The {'logit' if family.classifies else 'log'} link has no end."
        )
    if status == Status.NOT_CONVERGED and found.iterations[index] >= spec.max_iter:
        return (
            f"Newton's method did not converge in {found.iterations[index]} steps; the last "
            f"decrement is {found.gap[index]:.1e} of the objective. Raise max_iter, tol or lam."
        )
    if status == Status.RANK_DEFICIENT:
        return (
            "X has constant or linearly dependent columns, so many coefficients fit equally well. "
            "Drop columns, or give lam."
        )
    if status in (Status.ILL_CONDITIONED, Status.NOT_CONVERGED):
        return (
            "X is too ill-conditioned for Newton's steps. Drop nearly dependent columns, and look "
            "for codes such as 9999999999 that stand for missing values."
        )
    return "X, y or the penalty is too large or too small for float64: rescale it."


def _separation(data: Dataset, family: Family, escape: Array) -> str:
    columns = [data.label(int(j)) for j in np.flatnonzero(escape > 1e-3 * escape.max(initial=1e-3))]
    if not columns:
        return "The likelihood has no maximum: y never leaves the edge of its range."
    named = f"column{'s' * (len(columns) > 1)} {', '.join(columns[:10])}"
    named += f" and {len(columns) - 10:,} more" * (len(columns) > 10)
    what = "the classes are separated" if family.classifies else "some zeros are separated"
    return (
        f"The likelihood has no maximum: {what}, wholly or in part, by {named}, so coefficients "
        "grow without end. Give them a penalty, as with lam=0.01 and standardize=True, drop them, "
        "or merge rare levels."
    )
