"""The Gaussian likelihood, whose maximum is least squares."""

from typing import cast

from gramian._core.model import Params
from gramian._core.record import Values
from gramian._data.checks import numbers
from gramian._data.dataset import export
from gramian._data.parse import shifted
from gramian._models.entry import entry_point
from gramian._models.options.labels import by_response
from gramian._models.options.models import parse_rows_for, parse_scored_model
from gramian._models.options.types import Data, Labelled
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian._solvers.evaluate import gaussian_likelihood


@entry_point
def gaussian_nll(
    params: Params | Fit,
    X: Data,
    y: Data = None,
    noise_std: Labelled | None = None,
    *,
    weights: Data = None,
) -> Values:
    """The negative log-likelihood Σ [log(σ √(2π)) + rᵢ² / (2σ²)], summed over the responses too.

    ``noise_std`` is σ, a number or one for each response, and 1 by default. With weights, scaled
    to mean 1, row i has variance σ² / weightᵢ. The minimum is at the least-squares coefficients
    and σ² = RSS / n.

    >>> gm.gaussian_nll(gm.Params([1.4], 0.9), [0, 1, 2, 3], [1, 3, 2, 6], 1.05**0.5).round(6)
    np.float64(5.773334)
    """
    if isinstance(params, Linked) and params.family != "gaussian":
        raise TypeError(
            f"this likelihood is Gaussian, and the fit is {params.family}: "
            "gm.infer gives its own log_likelihood"
        )
    y, noise_std = shifted(X, y, noise_std)
    data = parse_rows_for(params, X, y, weights)
    noise_std = by_response("noise_std", noise_std, data)
    sigma = numbers("noise_std", 1 if noise_std is None else noise_std, ndim=(0, 1), above=0)
    if sigma.shape not in ((), (data.rows.n_responses,)):
        raise ValueError(
            f"noise_std has {len(sigma)} values but y has {data.rows.n_responses} responses"
        )
    return cast(
        Values, export(data.run(gaussian_likelihood, parse_scored_model(data, params)[0], sigma))
    )
