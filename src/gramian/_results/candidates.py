"""Each candidate of a cross-validation, fitted to all the rows."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np
from jax import Array

from gramian._core.backend import NUMPY, Backend, backend, using, xp
from gramian._core.basis import Basis
from gramian._core.record import Record, static
from gramian._core.schema import Schema
from gramian._data.checks import has_tracer
from gramian._data.dataset import deliver
from gramian._results.descent import Sweep
from gramian._results.fit import Fit
from gramian._results.indexing import at
from gramian._results.penalized import PenalizedFit
from gramian._results.polynomial import PolynomialFit
from gramian._selection.spectral import Shrinkage


def backend_of(values: Any) -> AbstractContextManager[None]:
    """For a result's own computations, which come after its entry point has returned."""
    return using(Backend(values.dtype) if isinstance(values, jax.Array) else NUMPY)


class CandidateFits(Record):
    """A sweep, or a ``stack`` of fits along one axis that have their response axis.

    With a ``basis`` they are polynomials, padded with zeros to the highest degree.
    """

    stack: Fit
    basis: Basis | None = None
    #: Whether the basis is not that of the monomials.
    stable: bool = static(default=False)
    schema: Schema | None = static(default=None)
    vector: bool = static(default=False)

    def pick(self, flat: Any, degree: Any = None) -> Fit:
        """A traced choice keeps its padding. ``flat`` (k,) has a choice for each response."""
        if isinstance(self.stack, Sweep):
            unravel: Any = jax.numpy.unravel_index if has_tracer(flat) else np.unravel_index
            return self.stack[unravel(flat, np.shape(self.stack.status))]
        with backend_of(self.stack.coef):
            fit = _for_each(self.stack, flat) if np.ndim(flat) else at(self.stack, (flat,))
            basis = self.basis
            if backend.host and isinstance(fit, PenalizedFit) and np.any(fit.l1_ratio > 0):
                fit = fit._replace(df=None)
            if basis is not None:
                basis = basis if has_tracer(degree) else basis._replace(degree=int(np.max(degree)))
                inner = fit._replace(coef=fit.coef[: len(basis.terms)])
                both = xp.vstack([inner.intercept, inner.coef])
                both = basis.monomials(both) if self.stable else both
                fit = PolynomialFit(
                    coef=both[1:], intercept=both[0], status=fit.status, _basis=basis, _inner=inner
                )
            return deliver(fit, self.schema, self.vector)


def _for_each(stack: Fit, flat: Array) -> Fit:
    assert isinstance(stack, PenalizedFit)
    own = at(stack._replace(coef=None, intercept=None), (flat,))
    coef, intercept = at((stack.coef.mT, stack.intercept), (flat, np.arange(len(flat))))
    worst = {name: getattr(own, name).max() for name in ("status", "gap", "iterations")}
    return own._replace(coef=coef.T, intercept=intercept, **worst)


class ShrinkageFits(Record):
    """Ridge on many responses, whose coefficients are formed when they are asked for."""

    fits: Shrinkage
    schema: Schema | None = static(default=None)

    def pick(self, flat: Array | np.ndarray | int, degree: object = None) -> Fit:
        with using(NUMPY):
            lam = self.fits.lams[flat]
            coef, intercept = self.fits.params(lam)
            fit = PenalizedFit(
                coef=coef,
                intercept=intercept,
                status=self.fits.status[0],
                lam=lam,
                l1_ratio=0.0,
                gap=self.fits.gap,
                df=self.fits.gains(lam).sum(-1),
                iterations=np.int32(0),
            )
            return deliver(fit, self.schema, False)
