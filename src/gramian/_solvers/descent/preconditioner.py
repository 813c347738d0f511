"""A sketch and the penalty's curvature as a metric P, and the proximal step in that metric.

An L1 term or a bound has no closed proximal form there. So one exact step finds the *face*, the
coefficients that are away from zero and from their bounds, and the next steps move only those.
All vectors are flat, as in ``sketch``.
"""

from typing import NamedTuple

from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.penalty import Bounds, Penalty
from gramian._solvers.descent.models import LinearModel
from gramian._solvers.descent.sketch import Sketch, flat


class SketchedInverse(NamedTuple):
    """P⁻¹ = R Rᵀ on the face: R = diag(``root``) (I + ``basis``ᵀ (``values``^−½ − 1) ``basis``).

    ``root`` is zero off the face. The rows of ``basis`` (blocks, rank, size) are orthonormal or 0.
    """

    root: Array
    basis: Array
    values: Array
    #: Under an L1 term or bounds, a diagonal that is above P.
    peak: Array | None = None

    def solve(self, gradient: Array) -> Array:
        return self.root * self._scaled(self.root * gradient, 1 / self.values)

    def whitened_gradient(self, gradient: Array) -> Array:
        """Rᵀ g."""
        return self._scaled(self.root * gradient, 1 / xp.sqrt(self.values))

    def whitened(self, step: Array) -> Array:
        """R⁻¹ d, for a step on the face."""
        return self._scaled((self.root > 0) * step / nonzero(self.root), xp.sqrt(self.values))

    def coloured(self, step: Array) -> Array:
        """R d."""
        return self.root * self._scaled(step, 1 / xp.sqrt(self.values))

    def parts(self) -> tuple[Array, Array]:
        """The d and the Q of P⁻¹ = diag(d) − QᵀQ."""
        low = xp.sqrt(1 - 1 / self.values)[..., None] * self.basis * self.root[:, None]
        return self.root**2, low

    def _scaled(self, x: Array, factors: Array) -> Array:
        return x + _spread((factors - 1) * _along(self.basis, x), self.basis)


def _along(rows: Array, x: Array) -> Array:
    return (rows @ x[..., None])[..., 0]


def _spread(amounts: Array, rows: Array) -> Array:
    return (amounts[:, None] @ rows)[:, 0]


def flat_penalty(penalty: Penalty | None, model: LinearModel, blocks: int) -> Penalty:
    """It leaves the intercepts free. With one of ``blocks`` it may stand for every response."""
    p, dtype = len(model.coordinates.scale), model.y_spread.dtype

    def spread(part: Array | float, intercept: float) -> Array:
        rest = xp.full(len(model.y_spread), intercept, dtype)
        return flat(Params(xp.zeros((p, len(rest)), dtype) + part, rest), model)[:blocks]

    l1, l2, bounds = penalty or (0, 0, None)
    bounds = bounds and Bounds(spread(bounds.lower, -xp.inf), spread(bounds.upper, xp.inf))
    return Penalty(spread(l1, 0), spread(l2, 0), bounds)


def preconditioner_of(sketch: Sketch, l2: Array, face: Array | bool = True) -> SketchedInverse:
    root = face / xp.sqrt(sketch.level + 2 * l2)

    def of_block(factor: Array) -> tuple[Array, Array]:
        squares, vectors = xp.linalg.eigh(factor @ factor.T)
        kept = squares > xp.finfo(squares.dtype).eps * xp.maximum(squares[-1], 1)
        basis = (vectors * kept / xp.sqrt(xp.where(kept, squares, 1))).T @ factor
        return basis, 1 + kept * squares

    basis, values = backend.map(of_block, sketch.factor * root[:, None])
    return SketchedInverse(root, basis, values)


def proximal_step(
    x: Array, gradient: Array, t: Array, penalty: Penalty, sketch: Sketch
) -> tuple[Array, SketchedInverse]:
    """The minimiser of gradient·d + dᵀPd / 2t + the penalty at x + d, and P on its face.

    The search for the face has no derivative, so the step on that face is worked out again.
    """
    gradient, kinks = gradient + 2 * penalty.l2 * x, penalty._replace(l2=0 * penalty.l2)
    l2 = backend.stop_gradient(penalty.l2)
    diagonal, factor = sketch.level + 2 * l2, sketch.factor
    each = x, gradient, kinks, diagonal, xp.broadcast_to(factor, (len(x), *factor.shape[1:]))
    each, fixed = backend.stop_gradient(each), backend.stop_gradient(t)
    near = backend.map(lambda block: _searched(fixed, *block), each)
    face = kinks.active(near)
    peak = sketch.peak + 2 * l2
    inverse = preconditioner_of(sketch, l2, face)._replace(peak=peak)
    rest = xp.where(face, x, 0)
    for side in kinks.bounds or ():
        rest = xp.where(near == side, side, rest)
    pull = t * (gradient + 2 * kinks.slope(near)) + _spread(_along(factor, rest - x), factor)
    new = within_piece(rest - inverse.solve(pull), xp.sign(near), kinks)

    # A search that was cut short may lead uphill, where a short plain step cannot.
    d = new - x
    bend = (diagonal * d * d).sum(-1) + (_along(factor, d) ** 2).sum(-1)
    rise = (gradient * d + 2 * kinks.l1 * (xp.abs(new) - xp.abs(x))).sum(-1) + bend / (2 * t)
    return xp.where(rise[:, None] <= 0, new, plain_step(x, gradient, t / peak, kinks)), inverse


def plain_step(x: Array, gradient: Array, t: Array, penalty: Penalty) -> Array:
    """The proximal step in a diagonal metric, with a length ``t`` for each entry."""
    mapping, settled = penalty.gradient_mapping(x, gradient, t)
    return settled(x - t * mapping)


def within_piece(x: Array, sign: Array, penalty: Penalty) -> Array:
    """Within the bounds and, under an L1 term, on the side of zero of this ``sign``."""
    return penalty.clip(xp.where((penalty.l1 > 0) & (x * sign <= 0), 0, x))


def _searched(
    t: Array, x: Array, gradient: Array, kinks: Penalty, diagonal: Array, factor: Array
) -> Array:
    """One block's proximal step d, by Newton's method on a = ``factor`` d / t.

    Given a, the step is a plain one. The equation for a is the gradient of a convex function made
    of quadratic pieces, so a whole step that stays on its piece is the last.
    """

    def point(pull: Array) -> Array:
        return plain_step(x, gradient + pull, t / diagonal, kinks)

    def newton(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        a, left, _ = state
        pull = a @ factor
        at = point(pull)
        face = kinks.active(at)
        lower = backend.cholesky((factor * (face / diagonal)) @ factor.T + identity)
        half = backend.solve_triangular(lower, factor @ (at - x) / t - a, lower=True)
        step = backend.solve_triangular(lower, half, lower=True, transposed=True)
        push = step @ factor
        end = point(pull + push)
        done = xp.where(face, kinks.active(end) & (kinks.l1 * end * at >= 0), end == at).all()

        def halved(ends: Array) -> Array:
            middle = xp.sqrt(ends[0] * ends[1])
            slope = step @ (a + middle * step) - push @ (point(pull + middle * push) - x) / t
            return xp.where(slope > 0, xp.stack([ends[0], middle]), xp.stack([middle, ends[1]]))

        whole = xp.asarray([xp.finfo(x.dtype).eps, 1], x.dtype)
        length = backend.cond(done, lambda: whole, lambda: backend.repeat(24, halved, whole))[1]
        return a + length * step, left - 1, done

    identity = xp.eye(len(factor), dtype=x.dtype)
    first = 0 * identity[0], xp.int32(limits.FACE_STEPS), xp.asarray(False)
    last = backend.while_loop(lambda state: (state[1] > 0) & ~state[2], newton, first)
    return point(last[0] @ factor)
