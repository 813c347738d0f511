"""What held-out predictions are scored by. Each metric knows its name and its direction."""

from collections.abc import Callable

import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.loss import Loss
from gramian._core.magnitude import nonzero
from gramian._core.record import Record, static
from gramian._core.rows import Rows
from gramian._data.host import without_features
from gramian._selection.estimators import LinearFits
from gramian._selection.parts import Union
from gramian._selection.squared_error import squared_errors
from gramian._selection.validate import Score
from gramian._solvers.evaluate import like
from gramian._solvers.metrics import ROW_LOSSES, Outcomes, Trained, error_sums


class Metric(Record):
    #: What it is called on a plot's axis.
    label: str = static()
    maximize: bool = static(default=False)
    #: Whether its values keep a last axis of responses.
    per_response: bool = static(default=False)

    def summed(self, values: Array) -> Array:
        return values if self.per_response else values.sum(-1)

    def __call__(self, fits: Trained, rows: Rows, /) -> Score:
        return self.on_rows(fits, rows.gather() if isinstance(rows, Union) else rows)

    def on_rows(self, fits: Trained, rows: Rows) -> Score:
        raise NotImplementedError


class MeanLoss(Metric):
    """The weighted mean of a loss of each row, summed over the responses."""

    def of_rows(self, at: Outcomes) -> Array:
        raise NotImplementedError

    def counted(self, fits: Trained, at: Outcomes) -> Outcomes:
        return at

    def on_rows(self, fits: Trained, rows: Rows) -> Score:
        def of_block(block: Block) -> tuple[Array, Array]:
            at = self.counted(fits, Outcomes.of(fits, block))
            return self.summed(at.summed(self.of_rows(at))), at.w.sum()

        total, weight = rows.total(like(fits, of_block))
        return Score(total / nonzero(weight), weight)


class NamedLoss(MeanLoss):
    name: str = static()

    def of_rows(self, at: Outcomes) -> Array:
        return ROW_LOSSES[self.name](at)


class SquaredError(NamedLoss):
    """The one metric that moments can give."""

    label: str = static(default="mean squared error")
    name: str = static(default="mse")

    def __call__(self, fits: Trained, rows: Rows, /) -> Score:
        if isinstance(fits, LinearFits) and (
            not isinstance(fits.loss, Family) or fits.loss.quadratic
        ):
            errors, weight = squared_errors(fits, rows)
            return Score(self.summed(errors), weight)
        return super().__call__(fits, rows)


class Deviance(NamedLoss):
    """That of each fit's own family and link."""

    label: str = static(default="mean deviance")
    name: str = static(default="own")

    def counted(self, fits: Trained, at: Outcomes) -> Outcomes:
        """A class that the training rows lacked would make every candidate infinitely bad."""
        if not (isinstance(at.loss, Family) and at.loss.joint):
            return at
        coef, intercept = fits.params
        absent = (at.loss.mean(intercept) == 0) & (coef == 0).all(-2)
        known = (at.y * ~absent.reshape(-1, absent.shape[-1]).all(0)).sum(-1) > 0
        return at._replace(w=at.w * known)


class FixedLoss(MeanLoss):
    """A loss of the prediction, whose parameters are the same for all fits."""

    loss: Loss

    def of_rows(self, at: Outcomes) -> Array:
        return self.loss.value(at.mean, at.y)


class RSquared(Metric):
    """About the mean of the rows that are scored, averaged over the responses."""

    label: str = static(default="R²")
    maximize: bool = static(default=True)

    def on_rows(self, fits: Trained, rows: Rows) -> Score:
        sums = error_sums(rows, fits, names=(), classes=False)
        return self.of(sums.r2, sums.variation.weight, sums.variation.squares)

    def of(self, r2: Array, weight: Array, variance: Array) -> Score:
        if self.per_response:
            return Score(r2, weight * (variance > 0))
        return Score(r2.mean(-1), weight * (variance > 0).all())


class AreaUnderCurve(Metric):
    label: str = static(default="AUC")
    maximize: bool = static(default=True)

    def on_rows(self, fits: Trained, rows: Rows) -> Score:
        sums = error_sums(rows, fits, names=(), classes=True)
        share = sums.variation.y_mean
        return Score(sums.auc, sums.variation.weight * ((share > 0) & (share < 1)).any())


class UserMetric(Metric):
    """Called on the host as scikit-learn's metrics are, on y and its predicted mean."""

    function: Callable[..., float] = static()

    @classmethod
    def of(cls, function: Callable[..., float], rows: Rows, classes: int | None) -> "UserMetric":
        """It is maximised if it rates a perfect prediction of these rows above a poor one.

        ``classes`` is their number, where the prediction is a probability for each.
        """
        y, w = without_features(rows).map(lambda block: (block.y, block.w))
        y = y[w > 0]
        truth = y if classes in (None, y.shape[1]) else (y == np.arange(classes or 0)).astype(float)
        # The poor one is in the wrong order, and both keep within the range of y and off its ends.
        order = np.argsort(truth, 0)
        wrong = np.empty_like(truth)
        np.put_along_axis(wrong, order, np.take_along_axis(truth, order[::-1], 0), 0)
        wrong = np.roll(truth, 1, 1) if classes else wrong
        perfect, poor = (
            function(_plain(y), _plain(guess + (truth.mean(0) - guess) * shrink))
            for guess, shrink in ((truth, 1e-6), (wrong, 0.25))
        )
        label = getattr(getattr(function, "func", function), "__name__", "<lambda>")
        label = "your metric" if label == "<lambda>" else label
        return cls(label=label, maximize=bool(perfect > poor), function=function)

    def on_rows(self, fits: Trained, rows: Rows) -> Score:
        def per_row(block: Block) -> tuple[Array, ...]:
            return block.y, xp.moveaxis(Outcomes.of(fits, block).mean, -2, 0), block.w

        y, means, w = map(np.asarray, rows.map(like(fits, per_row)))
        y, means, w = y[w > 0], np.moveaxis(means[w > 0], 0, -2), w[w > 0]
        means = means.swapaxes(-1, -2)[..., None] if self.per_response else means
        weights = {"sample_weight": w} if np.ptp(w) else {}
        values, finite = (
            np.full(means.shape[:-2], np.nan),
            np.asarray(np.isfinite(means).all((-2, -1))),
        )
        for place in map(tuple, np.argwhere(finite)):
            truth = y[:, place[-1]] if self.per_response else _plain(y)
            values[place] = self.function(truth, _plain(means[place]), **weights)
        undefined = finite.any() and np.isnan(values).all()
        return Score(xp.asarray(values), w.sum() * (not undefined))


def _plain(values: Array | np.ndarray) -> np.ndarray:
    return np.asarray(values[:, 0] if values.shape[1] == 1 else values)
