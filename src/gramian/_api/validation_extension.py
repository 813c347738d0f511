"""A grid that grows at the end where its best candidate lies."""

from typing import Any

import numpy as np

from gramian._core import limits
from gramian._results.selection import CrossValidation


def extended(result: CrossValidation, wide: bool) -> dict[str, Any]:
    """The arguments of ``cross_validate`` that change, with the old values among the new."""
    changed: dict[str, Any] = {}
    for name, end in (place for place, reached in result._ends().items() if reached):
        if name == "degree":
            degrees = np.unique(result.axes[name])
            low, high = max(degrees[0] - 3, 1), min(degrees[-1] + 3, limits.MAX_DEGREE)
            more = range(low, degrees[0]) if end == "smallest" else range(degrees[-1] + 1, high + 1)
            changed["degrees"] = sorted([*degrees.tolist(), *more])
            continue
        axis = result._axis_names.index(name)
        line = list(np.atleast_1d(result.best))
        line[axis] = slice(None)
        values = np.asarray(result._settings()[name])[tuple(line)]
        # A small penalty is slow to solve on wide data, so that grid grows a little at a time.
        reach = 1e3 if name == "lam" and not wide else 5.0
        changed[f"{name}s"] = _continued(values, end == "largest", reach)
    return changed


def _continued(values: np.ndarray, upwards: bool, reach: float) -> np.ndarray:
    """On by a factor of ``reach``, or by one step if that is more, at the values' own spacing."""
    positive = np.unique(values[values > 0])
    step = (positive[-1] / positive[0]) ** (1 / (len(positive) - 1)) if positive[1:].size else 10.0
    count = int(np.clip(np.round(np.log(reach) / np.log(step)), 1, 100))
    factors = np.geomspace(1, max(reach, step), count + 1)[1:]
    grid = np.union1d(values, positive[-1] * factors if upwards else positive[0] / factors)
    return grid if values[0] < values[-1] else grid[::-1]
