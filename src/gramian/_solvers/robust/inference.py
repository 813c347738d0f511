"""Standard errors and tests for quantile and Huber fits."""

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.record import Record, static
from gramian._solvers.inference.sandwich import Sandwich, correction, root_of
from gramian._solvers.inference.tests import Sampling, Tests, t_tests
from gramian._solvers.robust.fit import RobustEstimate


class RobustScores(Record):
    """For rows whose X is whitened, and whose y holds ψ for each setting and response."""

    loadings: Array
    used: Array
    weight: Array
    count: Array
    counted: bool = static()
    dimensions: tuple[int, int] = static()

    @property
    def dof(self) -> Array:
        return self.count - self.used.sum(dtype=self.count.dtype)

    def scores(self, block: Block) -> tuple[Array, Array]:
        pulls = block.w / self.weight * xp.sqrt(self.count) * block.y.T
        return block.X.T * pulls[:, None], block.w / self.weight * (block.X**2).sum(1)

    def roots(self, block: Block) -> Array:
        return (root_of(block.w / self.weight)[:, None] * block.X)[:, None]


def scores_of(fit: RobustEstimate, counted: bool) -> RobustScores:
    return RobustScores(
        loadings=fit.loadings,
        used=~fit.design.unused,
        weight=fit.weights.sum(),
        count=fit.n,
        counted=counted,
        dimensions=(fit.fits.unit.size, len(fit.design.unused)),
    )


def as_rows(fit: RobustEstimate, values: Array) -> Block:
    """The whitened rows, with ``values`` (settings, k, n) for y."""
    return Block(fit.design.Z, values.reshape(-1, len(fit.weights)).T, fit.weights)


def independent(fit: RobustEstimate, model: RobustScores, kind: Array) -> Array:
    """The shape of HC``kind``, as a product of the design that is already in memory."""
    w, sizes = fit.design.w, fit.fits.sizes.reshape(-1, len(fit.weights))
    copies = fit.weights if model.counted else 1
    factor = w**2 * model.count * correction(model, fit.weights, fit.leverage * copies, kind)
    return backend.map(lambda size: fit.design.gram(factor * size**2), sizes).T


def robust_tests(
    fit: RobustEstimate, model: RobustScores, sandwich: Sandwich, level: Array, with_cov: bool
) -> tuple[Sampling, Tests]:
    """Each field has a leading axis for the settings."""
    assert sandwich.shape is not None
    fits, dof = fit.fits, sandwich.test_dof(model.dof)
    shapes = fits.bread @ sandwich.shape.T.reshape(fits.bread.shape) @ fits.bread
    units = xp.where((fits.unit > 0) & (model.dof > 0), fits.unit, xp.nan) / xp.sqrt(model.count)

    def of_setting(own: tuple[Array, Array, Array]) -> tuple[Sampling, Tests]:
        value, unit, shape = (part.T for part in own)
        found = Sampling(value, fit.loadings, unit, shape, dof, sandwich.effective, fit.aliasing)
        return found, t_tests(found, level, with_cov=with_cov)

    return backend.map(of_setting, (fits.value, units, shapes))
