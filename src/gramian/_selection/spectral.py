"""Ridge on many responses, scored in its eigenbasis without coefficients for each penalty.

In a basis that whitens the training rows, a penalty shrinks the least-squares coefficient cᵢ by the
gain gᵢ = 1 / (1 + lam · tᵢ). With T the test rows' Gram matrix there, the error holds the sum of
gᵢgₘ cᵢ Tᵢₘ cₘ. Since gᵢgₘ = (tᵢgᵢ − tₘgₘ) / (tᵢ − tₘ), one sum over m serves every penalty.
"""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.loss import Squared
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.moments import Moments, block_moments, quadratic
from gramian._core.record import Record, static
from gramian._core.rows import Rows
from gramian._core.status import verdict
from gramian._core.summary import Summary, centred, intercept_of, mean_shift
from gramian._data.host import HostRows
from gramian._data.threads import read_ahead
from gramian._selection.estimators import LinearFits, PathEstimator, PathModels
from gramian._selection.metrics import MeanLoss, Metric, RSquared, SquaredError
from gramian._selection.parts import Union
from gramian._selection.validate import Needs, Score
from gramian._solvers.metrics import Outcomes, explained
from gramian._solvers.path import PathSpec, penalties, pose
from gramian._solvers.penalized.eigenbasis import gram_eigenbasis, wide_eigenbasis
from gramian._solvers.penalized.ridge import conditioning

_EPS = np.finfo(float).eps


class Shrinkage(Record):
    """Ridge at each of ``lams`` (L,): ``basis`` (p, r) times the gains times ``along`` (r, k).

    ``penalty`` (r,) is t. ``centre`` has the means, which are zero without an intercept. ``gap``
    is about the largest duality gap.
    """

    lams: Array
    basis: Array
    penalty: Array
    along: Array
    centre: Summary
    gap: Array
    fit_intercept: bool = static()

    @property
    def status(self) -> Array:
        return xp.full(len(self.lams), verdict())

    def gains(self, lams: Array) -> Array:
        """(..., r)."""
        return 1 / (1 + lams[..., None] * self.penalty)

    def params(self, lam: Array) -> Params:
        """At one penalty, or at one for each response."""
        coef = self.basis @ (self.gains(lam.reshape(-1)).T * self.along)
        return Params(coef, intercept_of(self.centre, coef, self.fit_intercept))

    def at(self, lam: Array) -> LinearFits[None]:
        centre = self.centre if self.fit_intercept else None
        return LinearFits(self.params(lam), verdict(), Squared(), None, centre)


def shrinkage(rows: Rows, spec: PathSpec) -> Shrinkage | None:
    """On the host. None unless the basis keeps nine digits at every penalty."""
    problem, centre = pose(rows, spec)
    lams = penalties(problem, centre, spec)
    if rows.wide:
        if spec.penalty.factor is not None and not spec.penalty.factor.all():
            return None
        eigen = wide_eigenbasis(problem, None, squared=True)
        least = lams.min() + _least(eigen.curvature, centre, spec)
        error = _EPS * eigen.curvature.max() / least if lams.min() > 0 else xp.asarray(xp.inf)
    else:
        eigen = gram_eigenbasis(problem, lams)
        # The whitened penalty is diagonal only up to rounding, which a far penalty magnifies.
        penalty = (eigen.basis.T * problem.penalty.l2.T) @ eigen.basis
        gram = eigen.basis.T @ problem.form.gram @ eigen.basis
        error = xp.where(conditioning(problem, eigen, lams)[0].any(), xp.inf, 0)
        for lam in lams.min(), lams.max():
            root = xp.sqrt(eigen.gains(lam[None]))
            apart = root.T * (gram + lam * penalty) * root - xp.eye(len(gram))
            error = xp.maximum(error, abs(apart).max())
    if not error < _EPS**0.6 or problem.invalid(lams).any():
        return None
    # A direction that these rows do not span has no coefficient.
    kept = eigen.curvature > (0 if rows.wide else _EPS**0.9 * (eigen.basis**2).sum(0))
    basis = eigen.basis[:, kept] / xp.sqrt(eigen.curvature[kept])
    cross = problem.form.columns @ problem.form.target if rows.wide else problem.form.cross
    zeroed = {name: spec.fit_intercept * getattr(centre, name) for name in _MEANS}
    return Shrinkage(
        lams=lams,
        basis=basis / problem.scale,
        penalty=eigen.penalty[kept] / eigen.curvature[kept],
        along=basis.T @ cross,
        centre=centre._replace(**zeroed),
        gap=error**2,
        fit_intercept=spec.fit_intercept,
    )


_MEANS = "_x_origin", "_x_offset", "_y_origin", "_y_offset"


def _least(curvature: Array, centre: Summary, spec: PathSpec) -> Array | float:
    """The least curvature of wide rows, or zero if they depend on one another."""
    kept = curvature[curvature > 0]
    return kept.min() if len(kept) >= max(centre.count - spec.fit_intercept, 1) else 0.0


Fits = Shrinkage | LinearFits[PathModels]


class SpectralEstimator(Record):
    """Rows that leave the basis too few digits get ``PathEstimator``'s refined coefficients."""

    spec: PathSpec
    needs: ClassVar[Needs] = "summary"

    def fit(self, rows: Rows, start: Fits | None) -> Fits:
        spec = self.spec if start is None else self.spec._replace(lams=lams_of(start))
        return shrinkage(rows, spec) or PathEstimator(spec=spec).fit(rows, None)


def lams_of(fits: Fits) -> Array:
    return fits.lams if isinstance(fits, Shrinkage) else fits.solution.lams


def scored(metric: Metric, fits: Fits, rows: Rows) -> Score:
    if not isinstance(fits, Shrinkage):
        return metric(fits, rows)
    if not isinstance(metric, SquaredError | RSquared):
        return _one_by_one(metric, fits, rows)
    test = _whitened(fits, rows)
    errors, null = _squared_errors(fits, test)
    # Near an exact fit the sums cancel, and those responses are scored by their residuals.
    if (doubtful := ((errors < _EPS**0.3 * null).any(1))).any():
        exact = SquaredError(per_response=True)
        again = _one_by_one(exact, fits._replace(lams=fits.lams[doubtful]), rows).values
        errors = backend.put(errors, doubtful, again)
    if isinstance(metric, RSquared):
        return metric.of(explained(errors, test.yy / test.weight), test.weight, test.yy)
    return Score(metric.summed(errors), test.weight)


def _one_by_one(metric: Metric, fits: Shrinkage, rows: Rows) -> Score:
    values, weights = backend.map(lambda lam: metric(fits.at(lam), rows), fits.lams)
    return Score(values, weights.max(0))


def _whitened(fits: Shrinkage, rows: Rows) -> Moments:
    """The moments of the rows in the fits' basis, whose means are from the fits' own."""

    def of_block(block: Block) -> Moments:
        X, y, w = centred(block, fits.centre)[:3]
        return block_moments(Block(X @ fits.basis, y, w))

    if not isinstance(rows, Union):
        return rows.summarise(of_block)
    m, V = rows.moments(), fits.basis
    dx, dy = mean_shift(fits.centre, m)
    means = dict(zip(_MEANS, (dx @ V, 0 * V[0], dy, 0 * dy), strict=True))
    return m._replace(xx=V.T @ m.xx @ V, xy=V.T @ m.xy, **means)


def _squared_errors(fits: Shrinkage, test: Moments) -> tuple[Array, Array]:
    """(L, k), and the error (k,) of the training mean."""
    (gram, cross, null), t, c = quadratic(test, False), fits.penalty, fits.along
    # Where two t nearly agree that quotient cancels, and gᵢgₘ is the mean of their squares.
    near = abs(t[:, None] - t) <= _EPS ** (1 / 3) * (t[:, None] + t)
    apart = xp.where(near, 0, gram * t[:, None] / nonzero(t[:, None] - t))
    tied = xp.diag(gram)[:, None] * c if near.sum() == len(t) else (near * gram) @ c
    gains = fits.gains(fits.lams)
    return null + gains @ (2 * c * (apart @ c - cross)) + gains**2 @ (c * tied), null


class RowByRow(NamedTuple):
    """The rows' ``errors`` (n, L) or, for each response, only their mean (L, k) and ``stderr``."""

    weights: Array
    errors: Array
    stderr: Array | None = None


def left_out(fits: Shrinkage, rows: HostRows, metric: MeanLoss) -> RowByRow | None:
    """Leave-one-out by the formula of ``leave_one_out``, for a penalty that no row changes.

    None if it leaves some row too few digits.
    """
    centre = fits.centre
    interpolates = len(fits.penalty) >= centre.count - fits.fit_intercept

    def losses(block: Block) -> Iterator[Array]:
        X, y, w = centred(block, centre)[:3]
        Z, share = X @ fits.basis, (w / centre.weight)[:, None]
        kappa = 1 / (1 - share) if fits.fit_intercept else 1.0
        for lam in fits.lams:
            pull = lam * (1 - share) * fits.penalty
            if interpolates:  # what the penalty takes from an exact fit does not cancel
                taken = Z * (pull / (1 + pull))
                residual = taken / (share * (taken * Z).sum(1, keepdims=True)) @ fits.along
            else:
                kept = Z / (1 + pull)
                slack = 1 - kappa * share * (kept * Z).sum(1, keepdims=True)
                residual = kept @ fits.along
                residual -= y
                residual *= xp.where(slack > 1e-4, -kappa / slack, xp.nan)
            if isinstance(metric, SquaredError):
                residual **= 2
                yield residual
            else:
                yield metric.of_rows(Outcomes(mean := y - residual, mean, y, w, Squared()))

    def of_block(block: Block) -> tuple[Array, Array]:
        block = block if block.w.all() else block.at(block.w > 0)
        if not metric.per_response:
            return block.w, xp.stack([loss.sum(1) for loss in losses(block)], 1)
        sums = [
            (block.w @ loss, xp.einsum("i,ij,ij->j", block.w, loss, loss)) for loss in losses(block)
        ]
        return block.w, xp.array(sums)

    weights, parts = list[Array](), list[Array]()
    size = max(2**19 // max(rows.n_responses, len(fits.penalty)), 128)
    with read_ahead(of_block, rows.pieces(size)) as found:
        for w, part in found:
            weights.append(w)
            parts = [sum(parts, part)] if metric.per_response else [*parts, part]
    w, total = xp.concatenate(weights), xp.concatenate(parts)
    if not xp.isfinite(total).all():
        return None
    if not metric.per_response:
        return RowByRow(w, total)
    mean, squares = total.swapaxes(0, 1) / w.sum()
    return RowByRow(w, mean, xp.sqrt(xp.maximum(squares - mean**2, 0) / (len(w) - 1)))
