"""A penalised problem in unit-scaled coordinates, from moments or from a root of them."""

from typing import Any, NamedTuple

from jax import Array

from gramian._core.backend import backend, kernel, xp
from gramian._core.block import Block
from gramian._core.factor import Factor, block_root, pseudo_rows
from gramian._core.moments import Moments, quadratic, unit_scale
from gramian._core.penalty import Penalty, PenaltyOptions
from gramian._core.status import all_finite
from gramian._core.summary import Summary, centred
from gramian._solvers.penalized.forms import Gram, Root


class Problem(NamedTuple):
    """Minimise MSE(w) + lam · penalty(w), where w = ``scale`` · the user's coefficients.

    ``form`` is a ``Gram`` or a ``Root``; the penalty's strengths and ``scale`` are (p, 1).
    """

    form: Any
    penalty: Penalty
    scale: Array
    #: For derivatives: the centred rows, with zeros for weights that move as the zero ones do.
    dropped: Block | None = None

    @property
    def wide(self) -> bool:
        return isinstance(self.form, Root) and len(self.form.target) <= len(self.scale)

    def response(self, index: Array, count: int = 1) -> "Problem":
        """For ``count`` responses from ``index`` on. A single response stands for all."""
        single = len(self.form.null) == 1
        return self if single else self._replace(form=self.form.response(index, count))

    def by_column(self, lams: Array) -> tuple["Problem", Array]:
        """The problem and the penalties with a column for each response and each of ``lams``.

        Here and in all solvers, ``lams`` of shape (1, k) give each response a penalty of its own.
        """
        if lams.ndim == 2:
            return self, lams[0]
        k = len(self.form.null)
        form = self.form if k == 1 else self.form.repeated(len(lams))
        return self._replace(form=form), xp.tile(lams, k)

    def origin(self, count: int) -> Array:
        """The coefficients within the bounds that are nearest to zero, (p, ``count``)."""
        return self.penalty.clip(xp.zeros((len(self.scale), count), self.scale.dtype))

    def invalid(self, lams: Array) -> Array:
        """Where the data, the options or the penalty are out of range, (L,)."""
        finite = all_finite((self.form.null, self.penalty.l1, self.penalty.l2, self.scale))
        return ~(finite & (xp.isfinite(lams) & (lams >= 0)).reshape(len(lams), -1).all(1))


def by_response(lams: Array, k: int) -> Array:
    """(L, k)."""
    return xp.broadcast_to(lams.reshape(len(lams), -1), (len(lams), k))


def by_penalty(columns: Array, lams: Array) -> Array:
    """(L, ..., k) from the (..., k · L) of ``Problem.by_column``."""
    return xp.moveaxis(columns.reshape(*columns.shape[:-1], -1, len(lams)), -1, 0)


def moments_problem(m: Moments, options: PenaltyOptions, fit_intercept: bool) -> Problem:
    gram, cross, null = quadratic(m, fit_intercept)
    scale, penalty = column_scale(xp.diag(gram)), penalty_on(options, xp.diag(m.xx) / m.weight, m)
    return Problem(
        Gram(gram / scale / scale.T, cross / scale, null), penalty.rescaled(scale), scale
    )


def factor_problem(factor: Factor, options: PenaltyOptions, fit_intercept: bool) -> Problem:
    # Transposed first and for all, wide data need one buffer of their size and not four.
    columns = backend.barrier(factor.rx.T)
    variance = xp.einsum("ij,ij->i", columns, columns) / factor.weight
    scale = column_scale(variance if fit_intercept else variance + factor.x_mean**2)
    A, b = pseudo_rows(factor._replace(rx=columns.T), fit_intercept)
    return Problem(
        Root(A.T / scale, b), penalty_on(options, variance, factor).rescaled(scale), scale
    )


@kernel("fit_intercept")
def block_problem(
    block: Block, options: PenaltyOptions, fit_intercept: bool
) -> tuple[Problem, Summary]:
    """From wide rows, with the means that give the intercept."""
    root = block_root(block)
    return factor_problem(root, options, fit_intercept), root._centre


def with_dropped_rows(
    problem: Problem, block: Block, centre: Summary, options: PenaltyOptions
) -> Problem:
    """A root of the rows has no derivative in a weight of zero, so that comes from the rows."""
    X, y, w = centred(block, centre)[:3]
    share = w / centre.weight

    def penalty() -> Penalty:
        return options.on((share[:, None] * X * X).sum(0)).rescaled(problem.scale)

    return problem._replace(
        penalty=backend.with_derivative(problem.penalty, penalty),
        dropped=Block(X / problem.scale.T, y, xp.where(w == 0, share, 0)),
    )


def penalty_on(options: PenaltyOptions, variance: Array, centre: Summary) -> Penalty:
    """NaN if ``standardize`` would take a column whose squares underflow for a constant."""
    info, size = xp.finfo(variance.dtype), abs(centre.x_mean)
    least = info.tiny / info.eps
    lost = (variance < least) & (size > 0) & (size < least**0.5) & options.standardize
    penalty = options.on(variance)
    return penalty._replace(l2=penalty.l2 * xp.where(lost.any(), xp.nan, 1))


def column_scale(mean_squares: Array) -> Array:
    # No answer depends on the scale, so it needs no derivative. It carries NaN for ``invalid``.
    return backend.stop_gradient(unit_scale(mean_squares) + 0 * mean_squares)[:, None]
