"""The features and responses that a plot is about: choosing them, and naming them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gramian._data.checks import choice, integer
from gramian._results.fit import Fit


def input_names(fit: Fit) -> Sequence[str]:
    """The columns that the model takes, which for a polynomial are not its terms."""
    return fit._schema.features if fit._schema else numbered(fit._n_inputs)


def numbered(count: int) -> list[str]:
    return [f"x{j}" for j in range(count)]


def feature_index(option: str, feature: int | str, names: Sequence[str]) -> int:
    if isinstance(feature, str):
        return names.index(choice(option, feature, names))
    return _below(option, feature, len(names))


def of_response(fit: Fit, values: ArrayLike, response: int) -> np.ndarray:
    """One response's part of an array that has the fit's response axis, if it has one."""
    values = np.asarray(values, float)
    values = values[..., None] if fit._vector else values
    return values[..., _below("response", response, values.shape[-1])]


def response_name(fit: Fit, response: int) -> str:
    if not fit._vector:
        return f"y{response}"
    return (fit._schema and fit._schema.target) or "y"


def _below(option: str, value: int, count: int) -> int:
    if integer(option, value) >= count:
        raise ValueError(f"{option} must be below {count}, but it is {value}")
    return int(value)
