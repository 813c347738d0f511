"""Real data for examples, shipped with the package."""

from importlib import resources
from typing import Any

import numpy as np

from gramian._results.tidy import frame_of

__all__ = ["diabetes", "diabetes_frame"]


def diabetes() -> tuple[np.ndarray, np.ndarray]:
    """X (442, 10) and y: patients' measurements in raw units, and their disease a year later.

    The data are those of Efron, Hastie, Johnstone and Tibshirani (2004).

    >>> X, y = gm.datasets.diabetes()
    >>> print(X.shape, X[0, :3], y[0])
    (442, 10) [59.   2.  32.1] 151.0
    """
    *features, target = _columns().values()
    return np.column_stack(features), target


def diabetes_frame(backend: str = "pandas") -> Any:
    """The same as one table of ``"pandas"``, ``"polars"`` or ``"pyarrow"``; y is ``progression``.

    >>> print(*gm.datasets.diabetes_frame().columns)
    age sex bmi bp tc ldl hdl tch ltg glu progression
    """
    return frame_of(_columns(), backend)


def _columns() -> dict[str, np.ndarray]:
    header, *rows = (resources.files("gramian") / "data/diabetes.csv").read_text("utf-8").split()
    return dict(zip(header.split(","), np.loadtxt(rows, delimiter=",").T.copy(), strict=True))
