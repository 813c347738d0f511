"""A model's squared and absolute errors, and the spread of columns, each in one pass."""

from typing import Any, Self

from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.family import Family
from gramian._core.magnitude import nonzero
from gramian._core.model import summary_mse
from gramian._core.record import Record
from gramian._core.rows import Rows, SummaryRows
from gramian._core.summary import Summary, centre_of, centred, mean_shift, merge_centres
from gramian._solvers.glm.passes import response


class Variation(Summary):
    """Each column of y's weighted sum of squares about its mean."""

    squares: Array

    def _merge(self, other: Self) -> Self:
        fields, weight = merge_centres(self, other)
        between = weight * mean_shift(self, other)[1] ** 2
        return self._replace(**fields, squares=self.squares + other.squares + between)


class ErrorSums(Record):
    variation: Variation
    #: Squared and absolute, (2, ..., k). A summary must be finite, so ``failed`` counts the rest.
    sums: Array
    failed: Array

    def _merge(self, other: Self) -> Self:
        sums, failed = self.sums + other.sums, self.failed + other.failed
        variation = self.variation._merge(other.variation)
        return self._replace(variation=variation, sums=sums, failed=failed)


def metrics(rows: Rows, model: Any) -> dict[str, Array | None]:
    """The fields of ``Metrics``, for a fit that has its response axis."""
    if isinstance(rows, SummaryRows):
        m = rows.moments()
        mse, mae = summary_mse(model.params, rows.summary), None
        variance, count = m.yy / m.weight, m.count
    else:
        found = rows.summarise(_error_sums, model)
        y = found.variation
        mse, mae = xp.where(found.failed > 0, xp.nan, found.sums / y.weight)
        variance, count = y.squares / y.weight, y.count
    r2 = xp.where(variance > 0, 1 - mse / nonzero(variance), xp.nan)
    return {"r2": r2, "rmse": xp.sqrt(mse), "mae": mae, "count": count}


def deviations(rows: Rows) -> Array:
    """The standard deviation of each feature."""
    if isinstance(rows, SummaryRows):
        return xp.sqrt(xp.diagonal(rows.moments().xx) / rows.summary.weight)
    found = rows.summarise(lambda block: _variation(block.X, block.w))
    return xp.sqrt(found.squares / found.weight)


def _variation(values: Array, w: Array) -> Variation:
    block = Block(values[:, :0], values, w)
    fields = centre_of(block)
    return Variation(**fields, squares=w @ centred(block, Summary(**fields)).y ** 2)


def _error_sums(block: Block, model: Any) -> ErrorSums:
    family: Family | None = getattr(model, "_family", None)
    y, *offset = response(block, family, model.intercept.shape[-1]) if family else (block.y,)
    errors = xp.where(block.w[:, None] > 0, model._predict(block.X, *offset) - y, 0)
    sums = xp.stack([block.w @ errors**2, block.w @ abs(errors)])
    failed = ~xp.isfinite(sums)
    # X only reaches the sums through `failed`, which would hide a NaN in it from the rows' check.
    probe = (block.w @ block.X).sum() * 0
    return ErrorSums(
        variation=_variation(y, block.w),
        sums=xp.where(failed, 0, sums),
        failed=failed.astype(sums.dtype) + probe,
    )
