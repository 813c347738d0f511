"""A low degree's problem in the shape of a high one's, so that all degrees share their summaries.

Each column that the low degree lacks gives way to a stand-in, of unit variance and uncorrelated
with y and all the others. Unlike a column of zeros, it harms neither rank nor condition.
"""

from typing import Any

from jax import Array

from gramian._core.backend import xp
from gramian._core.factor import Factor
from gramian._core.moments import Moments
from gramian._core.record import Record
from gramian._core.rows import Rows
from gramian._core.summary import Summary
from gramian._solvers.path import PathFit, PathSpec, fit_path


class Leading(Rows, Record):
    """The summaries of tall ``rows``, with stand-ins where ``active`` (p,) is 0."""

    rows: Rows
    active: Array

    rereadable = False
    has_factor = True
    n_rows = property(lambda self: self.rows.n_rows)
    n_features = property(lambda self: self.rows.n_features)
    n_responses = property(lambda self: self.rows.n_responses)
    factored = property(lambda self: self.rows.factored)

    def moments(self) -> Moments:
        return _moments(self.rows.moments(), self.active)

    def factor(self) -> Factor:
        return _factor(self.rows.factor(), self.active)


def restricted(rows: Rows, spec: PathSpec, active: Array | None) -> tuple[Rows, PathSpec]:
    """As the solver is to see them. ``active`` is None where all columns are the degree's own."""
    if active is None:
        return rows, spec
    factor = active * (1 if spec.penalty.factor is None else spec.penalty.factor)
    spec = spec._replace(penalty=spec.penalty._replace(factor=factor))
    return Leading(rows=rows, active=active), spec


def fit_degree(
    rows: Rows, spec: PathSpec, active: Array | None, start: Array | None = None
) -> PathFit:
    return without_stand_ins(fit_path(*restricted(rows, spec, active), start), active)


def without_stand_ins(fit: PathFit, active: Array | None) -> PathFit:
    if active is None:
        return fit
    coef, df = fit.solution.coef * active[:, None], fit.solution.df
    df = None if df is None else df - (1 - active).sum()
    return fit._replace(solution=fit.solution._replace(coef=coef, df=df))


def _moments(m: Moments, active: Array) -> Moments:
    xx = m.xx * xp.outer(active, active) + xp.diag(m.weight * (1 - active))
    return m._replace(xx=xx, xy=m.xy * active[:, None], **_means(m, active))


def _factor(factor: Factor, active: Array) -> Factor:
    # The leading columns of a triangle are zero in the rows that the stand-ins take. What y had
    # there moves to the last rows, as residual.
    p, k = len(active), factor.ry.shape[1]
    own = xp.pad(active, (0, k))[:, None]
    rx = factor.rx * active + xp.eye(p + k, p, dtype=own.dtype) * (1 - own) * factor.weight**0.5
    squares = ((factor.ry * (1 - own)) ** 2).sum(0)
    residual = xp.sqrt(xp.where(squares == 0, 1, squares)) * (squares != 0)
    ry = xp.vstack([(factor.ry * own)[:p], xp.diag(residual)])
    return factor._replace(rx=rx, ry=ry, **_means(factor, active))


def _means(summary: Summary, active: Array) -> dict[str, Any]:
    return {"_x_origin": summary._x_origin * active, "_x_offset": summary._x_offset * active}
