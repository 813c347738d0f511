"""Least squares within bounds."""

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.summary import intercept_of
from gramian._solvers.ols.routes import Answer, Method, least_squares
from gramian._solvers.path import PathSpec, fit_path


def bounded_least_squares(rows: Rows, spec: PathSpec, *, method: Method) -> tuple[Answer, Array]:
    """The answer, whose ``solution`` is the one without bounds, and whether a bound holds it.

    Where no bound is reached, the answer is that of ``least_squares``, with all its digits.
    """
    assert spec.penalty.bounds is not None
    plain = least_squares(rows, None, method=method, fit_intercept=spec.fit_intercept)
    bounds = spec.penalty.bounds.as_columns()
    inside = xp.all((plain.params.coef > bounds.lower) & (plain.params.coef < bounds.upper))
    if backend.host and inside:
        return plain, ~inside
    _, found, centre, _ = fit_path(rows, spec)
    held = Params(found.coef[0], intercept_of(centre, found.coef, spec.fit_intercept)[0])
    params, status = jax.tree.map(
        lambda a, b: xp.where(inside, a, b), (plain.params, plain.status), (held, found.status[0])
    )
    return Answer(params, status, plain.solution), ~inside
