"""A fit of any kind to polynomial terms, which predicts from the raw columns."""

from typing import Any

from jax import Array

from gramian._core.basis import Basis, expand
from gramian._core.loss import Loss
from gramian._results.fit import Fit
from gramian._results.predictive import Intervals


class PolynomialFit(Fit):
    """A ``Fit`` whose features are the terms of a polynomial.

    - ``coef`` and ``intercept``: those of the ordinary monomials, in the order of
      ``polynomial_features``. For one feature that is by ascending power, from power 1.
    - ``names``: the terms, such as ``age^2*bmi``, with ``x0``, ``x1``, ... for unnamed columns.
    - ``degree``, and every other field of the underlying fit. From ``polyfit`` those are ``rank``
      and ``condition``, of the basis in which it worked.

    ``predict`` takes raw X and works in that basis, where monomials would cancel.
    """

    _basis: Basis
    _inner: Any

    @property
    def degree(self) -> int:
        return self._basis.degree

    @property
    def names(self) -> tuple[str, ...]:
        return self._basis.names(self._schema)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in ("_degrees_of_freedom", "_fit_intercept"):
            raise AttributeError(f"'PolynomialFit' object has no attribute {name!r}")
        return getattr(self._inner, name)

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"degree": str(self.degree)}

    @property
    def _n_inputs(self) -> int:
        return self._basis.n_inputs

    @property
    def _loss(self) -> Loss:
        return self._inner._loss

    def _predict(self, X: Array) -> Array:
        return self._inner._predict(expand(X, self._basis))

    def _spread(self, X: Array) -> tuple[Array, Array]:
        return self._inner._spread(expand(X, self._basis))

    def _band(self, X: Array, offset: Array | float, level: Array) -> Intervals:
        return self._inner._band(expand(X, self._basis), offset, level)
