"""Frames with missing cells."""

from gramian._data.kinds import ImputedFrame, is_frame
from gramian._models.options.types import Data


def impute(X: Data) -> ImputedFrame:
    """The frame, marked so that a fit keeps its rows with missing cells. Pass it as ``X``.

    A missing number becomes its column's weighted mean, and missing text the level ``(missing)``,
    or the commonest level if there are under 5 such cells and they are under a tenth of the rows.
    The model remembers this, also once saved, so give it plain frames afterwards. It gives a level
    that it has not seen the column's average effect, with a warning. Each fold of
    ``cross_validate`` and ``learning_curve`` imputes from its own training rows. A formula
    reads the filled columns. ``y``, the weights and an offset are never imputed.

    >>> import pandas as pd
    >>> frame = pd.DataFrame({"x": [0, 1, None, 5], "y": [1, 3, 5, 11]})
    >>> fit = gm.ols(gm.impute(frame), "y")
    >>> print(gm.predict(fit, frame).round(6))
    [ 1.  3.  5. 11.]
    """
    if not is_frame(X):
        raise TypeError(
            f"impute takes a pandas, Polars or Arrow frame in memory, not {type(X).__name__}"
        )
    return X if isinstance(X, ImputedFrame) else ImputedFrame(X)
