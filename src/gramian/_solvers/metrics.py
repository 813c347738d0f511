"""How far a model's predictions are from y: for each row, and summed in one pass."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.loss import Loss
from gramian._core.magnitude import nonzero
from gramian._core.model import predict
from gramian._core.record import Record
from gramian._core.rows import Rows
from gramian._core.summary import Summary, centre_of, centred, mean_shift, merge_centres
from gramian._solvers.auc import Ranking
from gramian._solvers.evaluate import Predictor, like
from gramian._solvers.glm.passes import response


class Trained(Predictor, Protocol):
    """A model that has its response axis, or a grid of them along leading axes."""

    @property
    def _loss(self) -> Loss:
        """What it minimised."""


class Outcomes(NamedTuple):
    """A model's linear predictor and mean (..., n, k), beside y (n, k) and the weights."""

    eta: Array
    mean: Array
    y: Array
    w: Array
    loss: Loss

    @classmethod
    def of(cls, model: Trained, block: Block) -> Self:
        loss, y, offset = model._loss, block.y, block.shift
        if isinstance(loss, Family):
            y = response(block, loss, model.params.intercept.shape[-1])[0]
            eta = predict(model.params, block.X) + offset
        else:
            eta = model._predict(block.X) + offset
        return cls(eta, loss.mean(eta) if isinstance(loss, Family) else eta, y, block.w, loss)

    def summed(self, values: Array) -> Array:
        """(..., k), from ``values`` (..., n, k). Those of a dropped row need not be finite."""
        return self.w @ xp.where(self.w[:, None] > 0, values, 0)

    @property
    def shares(self) -> Array:
        """Of each class in each row, (n, classes)."""
        return _both(self.y)

    @property
    def chosen(self) -> Array:
        """The likeliest class as indicators, (..., n, classes)."""
        chances = _both(self.mean)
        return (xp.arange(chances.shape[-1]) == chances.argmax(-1)[..., None]).astype(self.y.dtype)


def _both(second: Array) -> Array:
    return xp.concatenate([1 - second, second], -1) if second.shape[-1] == 1 else second


def _log_loss(at: Outcomes) -> Array:
    entropy = -(at.shares * xp.log(xp.where(at.shares > 0, at.shares, 1))).sum(-1, keepdims=True)
    return at.loss.value(at.eta, at.y).sum(-1, keepdims=True) / 2 + entropy


#: Each is summed over its last axis. A proportion counts as that share of trials of each class.
ROW_LOSSES: dict[str, Callable[[Outcomes], Array]] = {
    "mse": lambda at: (at.mean - at.y) ** 2,
    "mae": lambda at: xp.abs(at.mean - at.y),
    "own": lambda at: at.loss.value(at.eta, at.y),
    "log_loss": _log_loss,
    "brier": lambda at: (at.mean - at.y) ** 2 + at.y * (1 - at.y),
    "misclassification": lambda at: 1 - (at.shares * at.chosen).sum(-1, keepdims=True),
}


class Variation(Summary):
    """Each column of y's weighted sum of squares about its mean."""

    squares: Array

    def _merge(self, other: Self) -> Self:
        centre, weight = merge_centres(self, other)
        between = weight * mean_shift(self, other)[1] ** 2
        return self._replace(**vars(centre), squares=self.squares + other.squares + between)


class ErrorSums(Record):
    """They merge, also where each part was predicted by a fit of its own."""

    variation: Variation
    #: By name, (2, ..., k). A summary must be finite, so the second counts the sums that were not.
    losses: dict[str, Array]
    #: The weight of each true class and predicted class, (..., classes, classes).
    confusion: Array | None
    ranking: Ranking | None

    def _merge(self, other: Self) -> Self:
        losses, confusion = jax.tree.map(
            xp.add, (self.losses, self.confusion), (other.losses, other.confusion)
        )
        return self._replace(
            variation=self.variation._merge(other.variation),
            losses=losses,
            confusion=confusion,
            ranking=self.ranking and other.ranking and self.ranking.merged(other.ranking),
        )

    def mean(self, name: str) -> Array:
        total, failed = self.losses[name]
        return xp.where(failed > 0, xp.nan, total / self.variation.weight)

    @property
    def r2(self) -> Array:
        return explained(self.mean("mse"), self.variation.squares / self.variation.weight)

    @property
    def auc(self) -> Array:
        assert self.ranking is not None
        return self.ranking.area() + 0 * self.mean("mse").sum(-1)


def explained(mse: Array, variance: Array) -> Array:
    return xp.where(variance > 0, 1 - mse / nonzero(variance), xp.nan)


def error_sums(rows: Rows, model: Trained, *, names: tuple[str, ...], classes: bool) -> ErrorSums:
    """The squared error and the other ``names`` of ``ROW_LOSSES``, and what ``classes`` have."""

    def ranking(at: Outcomes) -> Ranking:
        return Ranking.of(at.mean, at.y, at.w)

    def of_block(block: Block) -> ErrorSums:
        at = Outcomes.of(model, block)
        # X reaches the sums only as a failure, which would hide a NaN in it from the rows' check.
        probe = (block.X @ xp.zeros(block.X.shape[1], block.w.dtype)).sum()

        def finite(total: Array) -> Array:
            failed = ~xp.isfinite(total)
            return xp.stack([xp.where(failed, 0, total), failed.astype(total.dtype) + probe])

        return ErrorSums(
            variation=_variation(at.y, at.w),
            losses={name: finite(at.summed(ROW_LOSSES[name](at))) for name in ("mse", *names)},
            confusion=(at.shares.T * at.w) @ at.chosen if classes else None,
            ranking=ranking(at) if classes and backend.host else None,
        )

    sums = rows.summarise(like(model, of_block))
    if classes and not backend.host:  # a traced merge keeps its shapes
        sums = sums._replace(ranking=ranking(Outcomes.of(model, rows.whole())))
    return sums


def _variation(values: Array, w: Array) -> Variation:
    block = Block(values[:, :0], values, w)
    centre = centre_of(block)
    return Variation(**vars(centre), squares=w @ centred(block, centre).y ** 2)
