"""The result of ordinary least squares."""

from gramian._core.record import OccasionalValues, Values, optional, static
from gramian._results.fit import Fit


class LeastSquaresFit(Fit):
    """A ``Fit`` from ``ols``.

    - ``rank``: the number of independent columns of X, not counting the intercept.
    - ``condition``: the condition number of X, or of its independent part.

    Both are judged on columns of unit scale, centred if there is an intercept. Past 256 features
    ``condition`` may be low by a percent. Where iteration on a large sparse X finds dependent
    columns, they are −1 and NaN, for unknown.
    """

    rank: Values
    condition: Values
    _fit_intercept: bool = static()
    _on_bound: OccasionalValues = optional(default=None)
