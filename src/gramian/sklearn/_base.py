"""What the estimators share: scikit-learn's input checks, fitted attributes and prediction."""

import inspect
from typing import Self, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._data.checks import Range, as_numeric, check_range
from gramian._results.fit import Fit

Matrix: TypeAlias = "np.ndarray | csr_array"
INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Regressor(RegressorMixin, BaseEstimator):
    fit_intercept: bool
    positive: bool
    _several_targets = True
    #: Whether a y of shape (n, 1) gives ``coef_`` (1, p) and predictions (n, 1), or flat ones.
    _keeps_one_column = False

    def __setstate__(self, state: dict[str, object]) -> None:
        """A parameter that is newer than the pickle takes its default."""
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | state)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (n, p) and y. A row of integer weight counts as that many copies of it."""
        rows, target = validate_data(
            self, X, y, y_numeric=True, multi_output=self._several_targets, **INPUT
        )
        self.result_ = self._fit(rows, target, checked_weights(sample_weight, target))
        return self._adopt(self.result_.coef, self.result_.intercept)

    @property
    def _bounds(self) -> tuple[int, None] | None:
        if not isinstance(self.positive, bool | np.bool_):
            raise TypeError(f"positive must be True or False, not {self.positive!r:.60}")
        return (0, None) if self.positive else None

    def _adopt(self, coef: np.ndarray, intercept: np.ndarray) -> Self:
        """Take on a model, in scikit-learn's shapes."""
        one_column = coef.shape[1:] == (1,) and not self._keeps_one_column
        self.coef_ = coef[:, 0] if one_column else coef.T
        self.intercept_ = intercept if self.fit_intercept else 0.0
        return self

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        raise NotImplementedError

    def predict(self, X: ArrayLike) -> np.ndarray:
        """``X @ coef_.T + intercept_``."""
        return self._features(X) @ self.coef_.T + self.intercept_

    def _features(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "coef_")
        return validate_data(self, X, reset=False, **INPUT)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags


def numbers(name: str, value: object, **bounds: Unpack[Range]) -> np.ndarray:
    """A parameter as floats, checked under scikit-learn's name for it and not under ours."""
    array = as_numeric(name, value).astype(float)
    check_range(name, array, **bounds)
    return array


def number(name: str, value: object, **bounds: Unpack[Range]) -> float:
    if (array := numbers(name, value, **bounds)).ndim:
        raise ValueError(f"{name} must be one number, but its shape is {array.shape}")
    return float(array)


def listed(name: str, value: object, **bounds: Unpack[Range]) -> np.ndarray:
    values = np.atleast_1d(numbers(name, value, **bounds))
    if values.ndim != 1 or not values.size:
        raise ValueError(f"{name} must be a list of numbers, and not empty")
    return values


def checked_weights(sample_weight: ArrayLike | None, y: np.ndarray) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = numbers("sample_weight", sample_weight, at_least=0)
    if weights.shape not in ((), y.shape[:1]):
        raise ValueError(f"sample_weight must have shape {y.shape[:1]}, not {weights.shape}")
    if not weights.any():
        raise ValueError("sample_weight is all zero, which leaves no rows")
    return np.broadcast_to(weights, y.shape[:1])


def row_weights(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.ones(len(y)) if weights is None else weights
