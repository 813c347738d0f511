"""Each candidate of a cross-validation, fitted to all the rows."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np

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
        """A traced choice keeps its padding."""
        if isinstance(self.stack, Sweep):
            unravel: Any = jax.numpy.unravel_index if has_tracer(flat) else np.unravel_index
            return self.stack[unravel(flat, np.shape(self.stack.status))]
        with backend_of(self.stack.coef):
            fit, basis = at(self.stack, (flat,)), self.basis
            if backend.host and isinstance(fit, PenalizedFit) and fit.l1_ratio > 0:
                fit = fit._replace(df=None)
            if basis is not None:
                basis = basis if has_tracer(degree) else basis._replace(degree=int(degree))
                inner = fit._replace(coef=fit.coef[: len(basis.terms)])
                both = xp.vstack([inner.intercept, inner.coef])
                both = basis.monomials(both) if self.stable else both
                shown = {"coef": both[1:], "intercept": both[0], "status": fit.status}
                fit = PolynomialFit(**shown, _basis=basis, _inner=inner)
            return deliver(fit, self.schema, self.vector)
