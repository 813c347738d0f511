"""The options that every penalised fit takes, checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramian._boundary.data import Data
from gramian._core.penalty import Penalty


def open_penalty(data: Data, l1_ratio: Any, standardize: bool, penalty_factor: Any) -> Penalty:
    """``l1_ratio`` and ``penalty_factor`` may be tracers: pass them to ``open_data`` too."""
    ratio = data.numbers("l1_ratio", l1_ratio, at_least=0, at_most=1)
    factor = None if penalty_factor is None else _factors(data, penalty_factor)
    return Penalty(ratio, np.asarray(bool(standardize)), factor)  # type: ignore[arg-type]


def open_lams(data: Data, lams: Any) -> Any:
    """A grid of penalties, (L,)."""
    lams = data.numbers("lams", lams, ndim=1, at_least=0)
    if len(lams) == 0:
        raise ValueError("lams is empty: give at least one penalty")
    return lams


def _factors(data: Data, given: Any) -> Any:
    if isinstance(given, Mapping):
        raise TypeError("penalty_factor must be a vector, with one value for each feature in order")
    factor = data.numbers("penalty_factor", given, ndim=1, at_least=0)
    if len(factor) != data.rows.n_features:
        raise ValueError(
            f"penalty_factor has {len(factor)} values but X has {data.rows.n_features} features: "
            "give one for each"
        )
    return factor
