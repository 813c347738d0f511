"""Plots of runs, fits and model choices. They need the ``plot`` extra.

Each function draws on ``ax``, or on a new pyplot figure without one, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("gramian.plot needs matplotlib: pip install 'gramian[plot]'") from error

from gramian.plot._classes import calibration_curve, roc_curve
from gramian.plot._contours import descent_paths
from gramian.plot._diagnostics import leverage, qq, scale_location
from gramian.plot._fits import coefficient_paths, predictive_band, residuals
from gramian.plot._forecast import designed_schedule, forecast_curves
from gramian.plot._losses import final_loss, loss_curves
from gramian.plot._selection import bias_variance, learning_curve, validation_curve
from gramian.plot._settings import heat_map, steps_to_target

__all__ = [
    "bias_variance",
    "calibration_curve",
    "coefficient_paths",
    "descent_paths",
    "designed_schedule",
    "final_loss",
    "forecast_curves",
    "heat_map",
    "learning_curve",
    "leverage",
    "loss_curves",
    "predictive_band",
    "qq",
    "residuals",
    "roc_curve",
    "scale_location",
    "steps_to_target",
    "validation_curve",
]
