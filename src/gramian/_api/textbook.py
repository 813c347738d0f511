"""Prediction, the objective, its gradient and one step of descent."""

from typing import cast

import optax

from gramian._api.signature import Named, takes
from gramian._core.model import Params
from gramian._core.record import Values
from gramian._data.dataset import export
from gramian._data.parse import check_columns
from gramian._models.entry import entry_point
from gramian._models.glm.options import parse_inputs
from gramian._models.options.models import (
    check_residuals,
    parse_model,
    parse_rows_for,
    parse_scored_model,
)
from gramian._models.options.types import Data
from gramian._models.pieces import (
    ObjectiveArguments,
    StepArguments,
    gradient_at,
    objective_at,
    step_from,
)
from gramian._results.fit import Fit
from gramian._solvers.evaluate import mean_squared_error, predictions


@entry_point
def predict(params: Params | Fit, X: Data, *, offset: Data = None) -> Values:
    """``X @ coef + intercept`` for ``Params`` or any fit: (n,), or (n, k) for k responses.

    A sweep or a path gives one prediction for each of its models, along leading axes. A fit with a
    ``family`` predicts the mean of y, such as a probability or an expected count.

    If the fit's offset was a column's name or part of its formula, it is found in X. Otherwise give
    ``offset`` again. With ``offset=0``, a count is per unit of exposure.

    >>> gm.predict(gm.Params([2.0], 1.0), [0, 1, 2])
    array([1., 3., 5.])
    """
    data = parse_inputs(params, X, offset)
    fit, vector = parse_model(params)
    check_columns(data, fit._n_inputs)
    values = cast(Values, data.run(predictions, fit))
    return values[..., 0] if vector else values


@entry_point
def mse(params: Params | Fit, X: Data, y: Data = None, *, weights: Data = None) -> Values:
    """Σ weightᵢ (xᵢ·w + b − yᵢ)² / Σ weightᵢ, summed over the responses if there are several.

    A sweep or a path gives one value for each of its models.

    >>> print(gm.mse(gm.Params([1.0], 1.0), [0, 1, 2, 3], [1, 3, 2, 6]))
    1.5
    """
    check_residuals(params)  # before y is read, which may be labels
    data = parse_rows_for(params, X, y, weights)
    return cast(Values, export(data.run(mean_squared_error, parse_scored_model(data, params)[0])))


@entry_point
def mse_grad(params: Params, X: Data, y: Data = None, *, weights: Data = None) -> Params:
    """The gradient of ``mse``: (2/n) Xᵀr for ``coef`` and (2/n) Σ r for ``intercept``.

    >>> gm.mse_grad(gm.Params([1.0], 1.0), [0, 1, 2, 3], [1, 3, 2, 6]).coef
    array([-2.5])
    """
    return gradient_at(ObjectiveArguments(params, X, y, weights=weights))


@entry_point
@takes(ObjectiveArguments)
def objective(given: ObjectiveArguments, named: Named) -> Values:
    """What ``descend`` minimises: the weighted mean of the ``loss``, plus the penalty.

    The keywords are those of ``descend``. Outside the ``bounds`` it is infinite.

    >>> print(gm.objective(gm.Params([1.0], 1.0), [0, 1, 2, 3], [1, 3, 2, 6], lam=0.5))
    2.0
    """
    return objective_at(given)


@entry_point
@takes(ObjectiveArguments)
def gradient(given: ObjectiveArguments, named: Named) -> Params:
    """The gradient of ``objective``. The intercept's is zero without ``fit_intercept``.

    At a kink of the penalty or on a bound it is the shortest subgradient, so that it vanishes at
    the minimiser.

    >>> gm.gradient(gm.Params([1.0], 1.0), [0, 1, 2, 3], [1, 3, 2, 6], lam=0.5).coef
    array([-1.5])
    """
    return gradient_at(given)


@entry_point
@takes(StepArguments)
def step(given: StepArguments, named: Named) -> tuple[Params, optax.OptState]:
    """One update of an optax optimiser on ``objective``, as ``descend`` takes with ``scale=False``.

    With a penalty or bounds the step is proximal, so coefficients come to rest exactly at zero or
    on a bound. With moments as ``X``, pass None as ``y``.

    >>> optimizer, params = optax.sgd(0.1), gm.Params(np.zeros(1), 0.0)
    >>> params, _ = gm.step(params, optimizer.init(params), [0, 1, 2, 3], [1, 3, 2, 6], optimizer)
    >>> params.coef
    array([1.25])
    """
    return step_from(given)
