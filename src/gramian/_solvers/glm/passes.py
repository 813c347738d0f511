"""One pass over the rows: the deviance of a model, its derivatives, and how far a step moved it."""

import functools
from typing import NamedTuple, Self

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.model import Params
from gramian._core.record import Record
from gramian._core.sparse import SparseMatrix, takes_sparse
from gramian._core.summary import merge
from gramian._solvers.glm.curvature import (
    Hessian,
    HessianRoot,
    softmax_hessian,
    softmax_root,
    weighted_hessian,
    weighted_root,
)


class Design(NamedTuple):
    """Models are of x − ``centre`` (p,), so that a large offset in a column costs no digits.

    Unless the centre is ``far`` from zero, the intercept absorbs it and the host copies no rows.
    Where a predictor has an edge, a stiff parabola continues each row's loss from ``margin`` inside
    it. So every start and step is valid, and a minimum with no row on a parabola is the true one.
    """

    family: Family
    centre: Array
    far: Array
    margin: Array

    def centred(self, X: Array) -> tuple[Array, Array]:
        """The rows, and what is still to be taken from them."""
        if backend.host and not self.far:
            return X, self.centre
        X = X - self.centre
        return X if backend.host else backend.tall(X), xp.zeros_like(self.centre)

    def loss(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """Each row's value and slope."""
        inner = self.family.inside(eta, self.margin)
        value, slope = self.family.value(inner, y), self.family.gradient(inner, y)
        if not self.family.bounded:
            return value, slope
        rise = self.curvature(eta, y)[0] * (eta - inner)
        return value + (slope + rise / 2) * (eta - inner), slope + rise

    def curvature(self, eta: Array, y: Array) -> tuple[Array, Array | None]:
        """Each row's curvature as a positive one, less an excess unless the family is convex."""
        inner = self.family.inside(eta, self.margin)
        observed = self.family.curvature(inner, y)
        if self.family.convex:
            return observed, None
        positive = xp.maximum(observed, self.family.working_weights(inner, y))
        return positive, xp.where(eta == inner, positive - observed, 0)


class Sums(Record):
    """Weighted sums over rows, and two maxima over them for the step that led here.

    The Hessian is ``hessian`` less ``excess``, and ``outside`` is the weight of the rows past their
    margin. ``reach`` is the most that the step moved a linear predictor, in its row's own unit, and
    ``against`` the most that it moved one in a direction in which the loss cannot fall for ever.
    """

    deviance: Array
    gradient: Params
    hessian: Hessian | None
    excess: Hessian | None
    outside: Array
    reach: Array
    against: Array

    def _merge(self, other: Self) -> Self:
        return jax.tree.map(xp.add, self, other)._replace(
            reach=xp.maximum(self.reach, other.reach),
            against=xp.maximum(self.against, other.against),
        )

    def after(self, step: Params) -> Self:
        """To second order, for a step so short that no pass is needed."""
        assert self.hessian is not None
        (gram, cross, own), (slope, level), flat = self.hessian, self.gradient, step.coef.ravel()
        bend = (gram @ flat + step.intercept @ cross).reshape(slope.shape)
        rise = cross @ flat + own @ step.intercept
        fall = ((slope + bend / 2) * step.coef).sum() + (level + rise / 2) @ step.intercept
        deviance = xp.maximum(self.deviance + fall, 0)
        return self._replace(deviance=deviance, gradient=Params(slope + bend, level + rise))


class Moved(NamedTuple):
    """A block's rows X − ``shift`` and, all (b, K), their terms after a step.

    ``size`` is how far the step moved each predictor, and ``against`` the same where it went a way
    in which the loss cannot fall for ever. Both are to be measured in ``unit``.
    """

    X: Array
    shift: Array
    y: Array
    eta: Array
    value: Array
    slope: Array
    size: Array
    against: Array
    unit: Array | float


class Softmax(NamedTuple):
    """The probabilities are (``first`` + ``others``) / (1 + ``rest``), in parts that do not cancel.

    ``below`` (b, K) is each predictor less its row's greatest, and ``first`` marks that.
    """

    below: Array
    first: Array
    others: Array
    rest: Array

    @classmethod
    def of(cls, eta: Array) -> Self:
        below = eta - backend.stop_gradient(eta.max(1, keepdims=True))
        first = (below == 0).astype(eta.dtype)
        others = xp.exp(below) - first
        ties = first.sum(1, keepdims=True) - 1
        return cls(below, first, others, others.sum(1, keepdims=True) + ties)

    @property
    def unlikely(self) -> Array:
        """One less each probability."""
        return ((1 - self.first) + (self.rest - self.others)) / (1 + self.rest)


def response(block: Block, family: Family, width: int) -> tuple[Array, Array]:
    """y (b, K) and the offset (b, 1).

    A multinomial's y is the class's number or each class's proportion.
    """
    y = block.y
    if family.joint and y.shape[1] != width:
        y = (xp.arange(width)[:, None] == y.T).T.astype(y.dtype)
    return y, (xp.zeros_like(block.w) if block.offset is None else block.offset)[:, None]


def predictor(X: Array, shift: Array, model: Params) -> Array:
    # By columns, NumPy sums over a row's few classes several times as fast.
    by_columns = backend.host and not isinstance(X, SparseMatrix)
    product = (model.coef.T @ X.T).T if by_columns else X @ model.coef
    return product + (model.intercept - shift @ model.coef)


def block_moved(block: Block, design: Design, model: Params, step: Params) -> Moved:
    """At ``model``, which ``step`` has just reached."""
    (X, shift), family, kept = design.centred(block.X), design.family, block.w[:, None] > 0
    y, offset = response(block, family, len(model.intercept))
    if backend.host:
        both = jax.tree.map(lambda a, b: xp.concatenate([a, b], -1), model, step)
        eta, moved = xp.split(predictor(X, shift, both), 2, -1)
    else:
        eta, moved = (X @ own.coef + own.intercept for own in (model, step))
    eta = eta if block.offset is None else eta + offset
    if not (backend.host and kept.all()):
        eta, moved = xp.where(kept, eta, 0), moved * kept
    # A predictor that is so far out that its slope has underflowed is measured against itself.
    if family.joint:  # only differences between the classes count
        below, first, others, rest = Softmax.of(eta)
        value = xp.log1p(rest) * y.sum(1, keepdims=True) - xp.einsum("ik,ik->i", y, below)[:, None]
        if block.y.shape == y.shape:
            value = value + (y * xp.log(xp.where(y > 0, y, 1))).sum(1, keepdims=True)
        slope = ((first - y) + (others - y * rest)) * (2 / (1 + rest))
        if not backend.host or not slope.all():
            moved = moved - xp.where(first > 0, moved, -xp.inf).max(1, keepdims=True)
            moved = moved / xp.where(slope == 0, xp.maximum(below / -10, 1), 1)
        size = moved.max(1, keepdims=True) - moved
        return Moved(X, shift, y, eta, 2 * value, slope, size, size * (y > 0), 1.0)
    value, slope = design.loss(eta, y)
    unit, size, escape = (
        family.unit(family.inside(eta, design.margin)),
        abs(moved),
        family.escape(y),
    )
    if not backend.host or not slope.all():
        unit = xp.where((slope == 0) & (escape * eta > 1), abs(eta) / 10, unit)
    return Moved(X, shift, y, eta, value, slope, size, size * (escape * moved <= 0), unit)


@takes_sparse
def block_slopes(block: Block, design: Design, model: Params, step: Params) -> Sums:
    """Without a Hessian. The host takes many classes' predictors a cache's worth at a time."""
    size = max(2**16 // len(model.intercept), 256)
    if backend.host and len(block.w) > 2 * size and not isinstance(block.X, SparseMatrix):
        parts = (block.at(slice(at, at + size)) for at in range(0, len(block.w), size))
        return functools.reduce(merge, (block_slopes(part, design, model, step) for part in parts))
    return _sums(block.w, design, block_moved(block, design, model, step))


@takes_sparse
def block_sums(block: Block, design: Design, model: Params, step: Params) -> Sums:
    rows = block_moved(block, design, model, step)
    hessian, excess = block_hessian(Block(rows.X, rows.y, block.w), rows.shift, rows.eta, design)
    return _sums(block.w, design, rows)._replace(hessian=hessian, excess=excess)


def block_hessian(
    block: Block, shift: Array, eta: Array, design: Design
) -> tuple[Hessian, Hessian | None]:
    """That of the rows' positive curvature, and that of its excess."""
    X, y, w = block[:3]
    if design.family.joint:
        return softmax_hessian(X, shift, w, design.family.mean(eta)), None
    positive, excess = design.curvature(eta, y)
    hessian = weighted_hessian(X, shift, w * positive[:, 0])
    return hessian, None if excess is None else weighted_hessian(X, shift, w * excess[:, 0])


def block_root(block: Block, design: Design, model: Params) -> HessianRoot:
    """Of the rows' positive curvature."""
    X, (y, offset) = block.X - design.centre, response(block, design.family, len(model.intercept))
    eta = xp.where(block.w[:, None] > 0, X @ model.coef + model.intercept + offset, 0)
    if design.family.joint:
        return softmax_root(X, block.w, design.family.mean(eta))
    return weighted_root(X, block.w * design.curvature(eta, y)[0][:, 0])


def _sums(w: Array, design: Design, rows: Moved) -> Sums:
    slope, family = w[:, None] * rows.slope, design.family
    total, outside = slope.sum(0), xp.zeros((), w.dtype)
    if family.bounded:
        outside = w @ (rows.eta != family.inside(rows.eta, design.margin))[:, 0].astype(w.dtype)
    if backend.host:
        deviance, most = w @ rows.value, [_most(a, rows.unit) for a in (rows.size, rows.against)]
    else:  # in one kernel
        each = [(a / rows.unit).max(1) for a in (rows.size, rows.against)]
        deviance, *most = backend.totals([w * rows.value[:, 0]], each)
    return Sums(
        deviance=deviance.sum(),
        gradient=Params(backend.dot(slope.T, rows.X).T - xp.outer(rows.shift, total), total),
        hessian=None,
        excess=None,
        outside=outside,
        reach=most[0],
        against=most[1],
    )


def _most(values: Array, unit: Array | float) -> Array:
    return (values / unit).max() if xp.ndim(unit) else values.max() / unit
