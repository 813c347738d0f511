"""A penalised problem in unit-scaled coordinates, from moments or from a root of them."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from gramian._core.block import Block
from gramian._core.factor import Factor, block_root, pseudo_rows
from gramian._core.moments import Moments, Quadratic, quadratic, unit_scale
from gramian._core.penalty import Penalty, Strengths, strengths
from gramian._core.precision import kernel
from gramian._core.status import all_finite
from gramian._core.summary import Summary
from gramian._solvers.penalized.forms import Gram, Root


class Problem(NamedTuple):
    """Minimise MSE(w) + lam · Σ (2 l1 |w| + l2 w²), where w = ``scale`` · the user's coefficients.

    ``form`` is a ``Gram`` or a ``Root``; ``l1``, ``l2`` and ``scale`` are (p, 1).
    """

    form: Any
    l1: Array
    l2: Array
    scale: Array

    @property
    def wide(self) -> bool:
        return isinstance(self.form, Root) and len(self.form.target) <= len(self.scale)

    def response(self, index: Array, count: int = 1) -> "Problem":
        """For ``count`` responses from ``index`` on. A single response stands for all."""
        single = len(self.form.null) == 1
        return self if single else self._replace(form=self.form.response(index, count))

    def invalid(self, lams: Array) -> Array:
        """Where the data, the options or the penalty are out of range, (L,)."""
        finite = all_finite((self.form.null, self.l1, self.l2, self.scale))
        return ~(finite & jnp.isfinite(lams) & (lams >= 0))


def gram_problem(q: Quadratic, penalty: Strengths) -> Problem:
    scale = _scale(jnp.diag(q.gram))
    return _problem(Gram(q.gram / scale / scale.T, q.cross / scale, q.null), penalty, scale)


@kernel("fit_intercept")
def moments_problem(m: Moments, penalty: Penalty, fit_intercept: bool) -> Problem:
    return gram_problem(quadratic(m, fit_intercept), strengths(penalty, jnp.diag(m.xx) / m.weight))


@kernel("fit_intercept")
def factor_problem(factor: Factor, penalty: Penalty, fit_intercept: bool) -> Problem:
    # Transposed first and for all, wide data need one buffer of their size and not four.
    columns = lax.optimization_barrier(factor.rx.T)
    variance = (columns**2).sum(1) / factor.weight
    scale = _scale(variance if fit_intercept else variance + factor.x_mean**2)
    A, b = pseudo_rows(dataclasses.replace(factor, rx=columns.T), fit_intercept)
    return _problem(Root(A.T / scale, b), strengths(penalty, variance), scale)


@kernel("fit_intercept")
def block_problem(block: Block, penalty: Penalty, fit_intercept: bool) -> tuple[Problem, Summary]:
    """From wide rows, with the means that give the intercept."""
    root = block_root(block)
    means = Summary(**{name: getattr(root, name) for name in Summary.__dataclass_fields__})
    return factor_problem(root, penalty, fit_intercept), means


def _scale(mean_squares: Array) -> Array:
    # No answer depends on the scale, so it needs no derivative. It carries NaN for ``invalid``.
    return lax.stop_gradient(unit_scale(mean_squares) + 0 * mean_squares)[:, None]


def _problem(form: Gram | Root, penalty: Strengths, scale: Array) -> Problem:
    return Problem(form, penalty.l1[:, None] / scale, penalty.l2[:, None] / scale**2, scale)
