"""The Gaussian likelihood, whose maximum is least squares."""

from gramian._core.model import Params
from gramian._core.record import Values
from gramian._data.dataset import export
from gramian._data.parse import shifted
from gramian._models.bayes.densities import negative_log_likelihood_of, parse_likelihood_rows
from gramian._models.entry import entry_point
from gramian._models.options.types import Data, Labelled
from gramian._results.fit import Fit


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
    y, noise_std = shifted(X, y, noise_std)
    data = parse_likelihood_rows(params, X, y, weights)
    return export(negative_log_likelihood_of(data, params, 1 if noise_std is None else noise_std))
