"""All that a forecast keeps of the rows, and the rates and batch sizes that follow from it."""

from typing import NamedTuple

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.penalty import PenaltyOptions
from gramian._core.rows import Rows
from gramian._solvers.descent.coordinates import coordinates_of, variances
from gramian._solvers.forecast.directions import Directions, directions_of, square_root
from gramian._solvers.forecast.noise import GradientNoise, measure_noise

#: The critical batch size is that for coming within this share of the least objective.
_TARGET = 0.01
#: The safe share of a limit that is known well, and of one that K gives, which can be too high.
_MARGINS = 0.9, 0.5
#: The rate times the sharpest row's curvature, over the batch size, up to which the forecast has
#: matched runs: on light tails, and on heavy ones.
_KICKS = 5, 0.1


class NoisyQuadratic(NamedTuple):
    """The objective's curvature and its gradient's noise, under one penalty."""

    directions: Directions
    #: None where the rows cannot be read again, which leaves only the full batch.
    noise: GradientNoise | None
    n_rows: Array
    #: The MSE's largest curvature.
    max_curvature: Array
    #: The start less the minimiser, (q, k), and its loss above the floor.
    offset: Array
    excess: Array
    #: What descent judges divergence by: the loss at the start, or of predicting the mean.
    reference: Array

    def proximal_factor(self, rate: Array, ridge: Array) -> Array:
        """By how much descent's proximal step shortens an update, where the penalty is stiff."""
        return 1 / (1 + 2 * xp.minimum(rate, 2 / self.max_curvature) * ridge)

    def sampling_variance(self, batch_size: int | Array) -> Array:
        """Of the mean of a batch that is drawn without replacement, relative to one row's."""
        return (self.n_rows - batch_size) / (batch_size * nonzero(self.n_rows - 1))

    def stability_limit(self, batch_size: int | Array) -> Array:
        """The constant rate above which the expected loss of plain descent grows without bound."""
        if self.noise is None:
            return 2 / self.max_curvature
        root = xp.sqrt(nonzero(self.directions.curvature))
        feedback = self.sampling_variance(batch_size) * self.noise.coupling / root / root[:, None]
        return 2 / nonzero(xp.linalg.eigvalsh(self.directions.data_hessian + feedback)[-1])

    def proven_limit(self, batch_size: int | Array) -> Array:
        """Below this rate no batch, on average, takes any start further from the minimiser."""
        if self.noise is None:
            return 2 / self.max_curvature
        feedback = self.sampling_variance(batch_size) * self.noise.worst_feedback
        return 2 / nonzero(xp.linalg.eigvalsh(self.directions.data_hessian + feedback)[-1])

    def safe_rate(self, batch_size: int | Array) -> Array:
        """The stability limit, less a margin."""
        exact = self.max_curvature / 2
        noisy = xp.maximum(1 / self.stability_limit(batch_size) - exact, 0)
        margin = xp.where(self.noise is None or self.noise.owned, *_MARGINS)
        safe = 1 / (exact / _MARGINS[0] + noisy / margin)
        return xp.minimum(safe, self.proven_limit(batch_size))

    def critical_batch_size(self) -> Array | None:
        """Where the largest constant rate that reaches the target is half that of the full batch.

        That rate is 2 / (max_curvature + sampling_variance · N). One term of N keeps the run
        stable, and the other holds its stationary loss down to the target.
        """
        if self.noise is None:
            return None
        # An exact fit has noise and a floor that are both rounding.
        floor = self.directions.floor + xp.finfo(self.excess.dtype).eps * self.reference
        n, N = self.n_rows, self.noise.feedback + self.noise.additive.sum() / (2 * _TARGET * floor)
        return xp.maximum(n * N / nonzero(N + (n - 1) * self.max_curvature), 1)

    def unreliable(self, peak_rate: Array, batch_size: int | Array) -> Array:
        """Whether instability is near, or single rows move a run too far for the model."""
        if self.noise is None:
            return xp.zeros_like(peak_rate, bool)
        kick = peak_rate * self.noise.sharpest / batch_size
        near = peak_rate > _MARGINS[0] * self.stability_limit(batch_size)
        near = near | (peak_rate > self.proven_limit(batch_size))
        near = near | ((peak_rate > self.safe_rate(batch_size)) & (kick > _KICKS[0]))
        return (batch_size < self.n_rows) & (near | (self.noise.heavy_tailed & (kick > _KICKS[1])))


def noisy_quadratics(
    rows: Rows,
    start: Params | None,
    lams: Array,
    penalty: PenaltyOptions,
    scale: bool,
    fit_intercept: bool,
) -> NoisyQuadratic:
    """One for each of ``lams``, stacked, from two passes. No ``start`` is the mean of y."""
    m = rows.moments()
    z = coordinates_of(m, scale, fit_intercept)
    start = start or Params(xp.zeros_like(m.xy), m.y_mean)
    root, theta = square_root(m, z, fit_intercept), xp.vstack(z.from_user(start))
    unit = penalty.on(variances(m)).rescaled(z.scale[:, None]).l2[:, 0]
    stack = backend.map(lambda lam: directions_of(root, lam * unit), lams)
    stack, noise = measure_noise(rows, m, z, stack) if rows.rereadable else (stack, None)
    largest = nonzero(2 * xp.linalg.eigvalsh(root.matrix.T @ root.matrix)[-1])

    def finish(item: tuple[Directions, GradientNoise | None]) -> NoisyQuadratic:
        own, offset = item[0], theta - item[0].minimiser
        excess = own.curvature @ ((own.basis.T @ offset) ** 2).sum(1) / 2
        reference = nonzero(xp.maximum(own.floor + excess, m.yy.sum() / m.weight))
        return NoisyQuadratic(*item, m.count, largest, offset, excess, reference)

    return backend.map(finish, (stack, noise))
