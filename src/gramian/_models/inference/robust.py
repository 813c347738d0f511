"""How a quantile or Huber fit is found with its errors, and inferred again with others."""

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, run, xp
from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._core.status import all_finite, verdict
from gramian._data.block_rows import BlockRows
from gramian._data.dataset import Dataset
from gramian._data.host import ArrayRows
from gramian._data.parse import check_columns, parse_data
from gramian._data.warn import warn
from gramian._models.glm.options import check_offset
from gramian._models.inference.kind import DEPENDENT, UNEVEN, Inferable, precision_of
from gramian._models.inference.options import Given, InferenceOptions
from gramian._models.options.models import check_responses, parse_model, schema_of
from gramian._results.robust import RobustFit
from gramian._solvers.inference.assumptions import sample_of, uneven_noise
from gramian._solvers.inference.sandwich import Sandwich
from gramian._solvers.robust import noise
from gramian._solvers.robust.fit import Criterion, is_fit_of, robust_fits
from gramian._solvers.robust.huber import fit_huber
from gramian._solvers.robust.inference import (
    RobustScores,
    as_rows,
    independent,
    robust_tests,
    scores_of,
)
from gramian._solvers.robust.quantile import fit_quantile

MAX_ITER = 500
#: By whether it is Huber's loss, and whether the errors are classical.
_CRITERIA = {
    (False, False): Criterion(fit_quantile, noise.quantile_noise),
    (False, True): Criterion(fit_quantile, noise.classical_quantile_noise),
    (True, False): Criterion(fit_huber, noise.huber_noise),
    (True, True): Criterion(fit_huber, noise.classical_huber_noise),
}


class RobustModel(Inferable):
    """The fits at a ``setting``: a threshold if ``huber``, or else one quantile or a vector."""

    scored: RobustScores
    default_weights = "sampling"

    def __init__(
        self,
        data: Dataset,
        options: InferenceOptions,
        huber: bool,
        setting: Array,
        fit_intercept: bool,
        max_iter: Array,
    ) -> None:
        super().__init__(data, options, "HC2")
        _check_rows(data.rows, "huber" if huber else "quantile")
        self.huber, self.setting, self.fit_intercept = huber, setting, fit_intercept
        valid = (setting > 0) & (setting < (np.inf if huber else 1)) & all_finite(options.level)
        self.found = data.run(
            robust_fits,
            setting.ravel(),
            valid,
            max_iter,
            criterion=_CRITERIA[huber, self.cov_type == "classical"],
            fit_intercept=fit_intercept,
            counted=options.counted,
        )
        self.scored = scores_of(self.found, options.counted)
        self.rows = _rows(as_rows(self.found, self.found.fits.scores))
        self.weighted = backend.host and bool(self.found.squares.centre._log_weight)
        self.noisy = (self.found.fits.unit.ravel() > 0) & (self.scored.dof > 0)

    def heteroscedastic(self, kind: Array) -> Array:
        return run(independent, self.found, self.scored, kind)

    def sandwich(self, given: Given) -> Sandwich:
        if self.cov_type == "classical":  # which differs from HC0 in its noise alone
            return Sandwich(self.heteroscedastic(xp.zeros((), np.int32)))
        return super().sandwich(given)

    def result(self, sandwich: Sandwich) -> RobustFit:
        found, fits, settings = self.found, self.found.fits, self.setting.ravel()
        sampling, tests = run(
            robust_tests,
            found,
            self.scored,
            sandwich,
            self.options.level,
            with_cov=not self.data.rows.wide,
        )
        fit = RobustFit(
            **self.table(sampling, tests, sandwich),
            status=found.status,
            count=xp.broadcast_to(found.n, settings.shape),
            dof=xp.broadcast_to(self.scored.dof, settings.shape),
            rank=xp.broadcast_to(found.squares.spectrum.rank, settings.shape),
            loss=fits.loss,
            gap=fits.gap,
            scale=fits.scale,
            iterations=fits.iterations.max(1),
            quantile=None if self.huber else settings,
            threshold=settings if self.huber else None,
            _fit_intercept=self.fit_intercept,
            _loadings=sampling.loadings,
            _unit=sampling.unit,
            _shape=sampling.shape,
            _ordered=bool(self.setting.ndim),
        )
        return self.data.deliver(fit if self.setting.ndim else jax.tree.map(lambda a: a[0], fit))

    def contradiction(self) -> str | None:
        block = sample_of(_rows(as_rows(self.found, self.found.fits.residual)), self.scored)
        roots, residual = self.scored.roots(block)[:, 0], block.y[:, self.noisy]
        uneven = uneven_noise(roots, self.scored.loadings, residual, lambda: residual)
        return UNEVEN if uneven else None


def parse_robust(fit: RobustFit, given: Given) -> Dataset:
    check_offset(fit, given.offset)
    if np.ndim(fit.status) > (fit.quantile is not None):
        raise ValueError("this is a stack of fits: use jax.vmap over the fits and their data")
    data = parse_data(given.X, given.y, given.weights, schema_of(fit), offset=given.offset)
    check_columns(data, fit._n_inputs)
    return data


def inferable_robust(fit: RobustFit, data: Dataset, options: InferenceOptions) -> RobustModel:
    """The side from which a residual came to zero is not kept, so the fit is found again."""
    if options.weight_type == "precisions" and options.cov_type == "classical":
        raise ValueError(
            "the classical errors of a quantile or Huber fit assume the same noise in every row, "
            "and precisions say otherwise: drop cov_type"
        )
    own, huber = parse_model(fit)[0], fit.quantile is None
    check_responses(data.rows.n_responses, own)
    setting = own.threshold if huber else own.quantile
    steps = xp.maximum(own.iterations.max(), MAX_ITER)
    model = RobustModel(data, options, huber, setting, fit._fit_intercept, steps)
    claimed = xp.concatenate([own.intercept[..., None], own.coef.mT], -1)
    same = run(is_fit_of, model.found, claimed, precision_of(fit))
    if backend.host and not same.all():
        raise ValueError(
            "fit is not the converged fit of these data: pass the X, y and weights that it was "
            "fitted to"
        )
    if backend.host and model.found.aliasing is not None:
        warn(DEPENDENT)
    status = xp.maximum(model.found.status, verdict(not_converged=~same))
    model.found = model.found._replace(status=status)
    return model


def _rows(block: Block) -> Rows:
    return ArrayRows.of(block) if backend.host else BlockRows(block=block)


def _check_rows(rows: Rows, loss: str) -> None:
    n, p = rows.n_rows, rows.n_features
    remedy = f"a sample of them, or use gm.descend(..., loss={loss!r}), which reads batches"
    if n is None:
        raise TypeError(
            f"gm.{loss} ranks all residuals at each step, so it needs the rows in memory: pass "
            f"arrays or a frame of the rows or of {remedy}"
        )
    if n * p > limits.MAX_VALUES:
        raise ValueError(
            f"gm.{loss} holds dense copies of X, which has {n:,} x {p:,} values; the limit is "
            f"{limits.MAX_VALUES:,}. Drop rows to leave {remedy}"
        )
