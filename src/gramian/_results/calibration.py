"""What a fit needs for conformal intervals: a model of its errors' size, and their ranks."""

from jax import Array

from gramian._core.backend import xp
from gramian._core.record import Record, Values, per_response


class Calibration(Record):
    """A row's error is about σ = exp(``level`` + ``slopes`` · z), for z = its ``ramps`` and its X.

    ``scores`` (m,) rise, and are quantiles of |error| / σ over held-out rows. A new row's is under
    each of them with at least the probability in ``covers``.
    """

    knots: Values = per_response()
    slopes: Values = per_response()
    level: Values = per_response()
    #: (2,): the least and the greatest log σ, so that a far row gets no wild width.
    limits: Values = per_response()
    scores: Values = per_response()
    covers: Values = per_response()

    def spread(self, X: Array, mean: Array) -> Array:
        """σ (n, k), where the fit predicts ``mean`` (n, k)."""
        count = len(self.knots) - 1
        own = (ramps(mean, self.knots) * self.slopes[:count]).sum(1)
        return xp.exp(xp.clip(self.level + own + X @ self.slopes[count:], *self.limits))

    def critical(self, level: Array) -> Array:
        """(k,). It is infinite where the rows were too few to hold that probability."""
        enough = self.covers >= level * (1 - 4 * xp.finfo(self.covers.dtype).eps)
        return xp.where(enough, self.scores, xp.inf).min(0)


def ramps(mean: Array, knots: Array) -> Array:
    """(n, knots − 1, k): each rises from 0 to 1 between two neighbouring knots."""
    gaps = knots[1:] - knots[:-1]
    return xp.clip((mean[:, None] - knots[:-1]) / xp.where(gaps > 0, gaps, xp.inf), 0, 1)
