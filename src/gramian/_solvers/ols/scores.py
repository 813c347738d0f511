"""The scores of least squares, for a sandwich. The whitened parameters are in units of σ/√n."""

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.basis import Basis, expand
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.model import predict
from gramian._core.record import Record, static
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._solvers.inference.sandwich import correction, heteroscedastic, root_of, rounding
from gramian._solvers.ols.direct import ample
from gramian._solvers.ols.estimate import Estimate, diagnose, diagnose_sparse, loadings_of, whiten


class ScoredEstimate(Record):
    basis: Basis | None
    fit: Estimate
    counted: bool = static()

    count = property(lambda self: self.fit.centre.count)
    dof = property(lambda self: self.fit.dof)
    dimensions = property(lambda self: (len(self.fit.misfit), 1 + len(self.fit.signal)))

    @property
    def used(self) -> Array:
        rank = self.fit.answer.solution.spectrum.rank
        return xp.append(self.fit.constant > 0, xp.arange(len(self.fit.signal)) < rank)

    @property
    def loadings(self) -> Array:
        own = loadings_of(self.fit.centre.x_mean, self.fit.inverse, self.fit.constant)
        return own if self.basis is None else self.basis.monomials(own)

    def roots(self, block: Block) -> Array:
        X, centre, fit = self._features(block), self.fit.centre, self.fit
        Z = whiten(X, centre._x_origin, centre._x_offset, fit.inverse, fit.constant)
        return (root_of(block.w / centre.weight)[:, None] * Z)[:, None]

    def residuals(self, block: Block) -> Array:
        """(b, k), of one variance if the weights are precisions."""
        predicted = predict(self.fit.answer.params, self._features(block))
        return (
            xp.sqrt(block.w / self.fit.centre.weight)[:, None]
            * (block.y - predicted)
            / self.fit.misfit
        )

    def _features(self, block: Block) -> Array:
        return block.X if self.basis is None else expand(block.X, self.basis)

    def scores(self, block: Block) -> tuple[Array, Array]:
        Z, residual, leverage = diagnose(block, self.basis, self.fit)
        return Z.T * self.pulls(block, residual)[:, None], leverage

    def pulls(self, block: Block, residual: Array) -> Array:
        """What multiplies each whitened row in its score, (k, b)."""
        share = block.w / self.fit.centre.weight * xp.sqrt(self.count)
        return share * (residual / nonzero(self.fit.noise_std)).T


def heteroscedastic_squares(rows: Rows, model: ScoredEstimate, kind: Array) -> Array:
    """``heteroscedastic``, with sparse rows kept sparse where that is accurate."""
    fit = model.fit
    if rows.stored is not None and model.basis is None and ample(fit.squared_error):
        inverse_gram = fit.inverse @ fit.inverse.T if kind >= 2 else None
        turn = backend.put(xp.pad(fit.inverse, (1, 0)), (0, 0), fit.constant)
        shape = (turn.T @ rows.total(_sparse_products, model, kind, inverse_gram) @ turn).T
        # Whitened after the sum, a small variance may not be told from none.
        values = xp.abs(xp.linalg.eigvalsh(xp.nan_to_num(shape.T)))
        if ((values < rounding(shape)[:, None] / 4) | (values > 1e6 * fit.squared_error)).all():
            return shape
    return heteroscedastic(rows, model, kind)


@takes_sparse
def _sparse_products(
    block: Block, model: ScoredEstimate, kind: Array, inverse_gram: Array | None
) -> Array:
    """(k, 1 + p, 1 + p), for centred rows that start with a 1."""
    residual, leverage = diagnose_sparse(block, model.fit, inverse_gram)
    X, zero = model.fit.centred(block.X), xp.zeros(len(model.fit.inverse))

    def products(root: Array) -> Array:
        square, cross = backend.gram(X.balanced(root**2), zero, root, root[None])
        return xp.block([[root @ root, cross], [cross.T, square]])

    pulls = abs(model.pulls(block, residual))
    return backend.map(products, pulls * xp.sqrt(correction(model, block.w, leverage, kind)))
