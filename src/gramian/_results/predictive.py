"""Predictions with their uncertainty."""

from gramian._core.record import Record, Values


class Predictive(Record):
    """The result of ``predictive``. Each array is (n,), or (n, k) for k responses.

    - ``mean``: the prediction.
    - ``std``, ``lower`` and ``upper``: for a new observation, so with the noise. ``lower``
      and ``upper`` are None for a family other than the Gaussian.
    - ``mean_std``, ``mean_lower`` and ``mean_upper``: for the regression function alone.
    - ``level``: the probability that each interval holds.
    """

    mean: Values
    std: Values
    lower: Values
    upper: Values
    mean_std: Values
    mean_lower: Values
    mean_upper: Values
    level: Values
