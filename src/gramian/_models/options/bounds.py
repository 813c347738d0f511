"""``bounds=(lower, upper)``, checked."""

import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.penalty import Bounds
from gramian._data.checks import as_numeric, has_tracer, numbers
from gramian._data.dataset import Dataset
from gramian._models.options.labels import by_feature
from gramian._models.options.types import Interval


def parse_bounds(data: Dataset, given: Interval | None) -> Bounds | None:
    """Both sides (p,), or None if no coefficient is bounded."""
    if given is None:
        return None
    if not isinstance(given, tuple | list):
        raise TypeError(f"bounds must be a pair (lower, upper), not a {type(given).__name__}")
    if len(given) != 2:
        raise ValueError(
            f"bounds must be a pair (lower, upper), but it has {len(given):,} items. Each side is "
            "a number, None, or one value for each feature"
        )
    lower, upper = _side(data, "lower", given[0], -np.inf), _side(data, "upper", given[1], np.inf)
    if not data.rows.n_features:
        return None
    if has_tracer((lower, upper)):
        return Bounds(lower, upper)
    if (empty := np.flatnonzero(~(upper - lower >= 0))).size:
        j = int(empty[0])
        raise ValueError(
            f"bounds leave no value for column {data.label(j)}: its lower bound is {lower[j]:g} "
            f"and its upper bound {upper[j]:g}. Use None for a side that is open"
        )
    return Bounds(lower, upper) if np.isfinite([lower, upper]).any() else None


def _side(data: Dataset, which: str, given: object, open_: float) -> Array:
    name, p = f"the {which} bound", data.rows.n_features
    given = open_ if given is None else by_feature(name, given, data, default=open_)
    if isinstance(given, list | tuple):
        given = [open_ if value is None else value for value in given]
    traced = has_tracer(given)
    side = numbers(name, given, ndim=None) if traced else as_numeric(name, given)
    if side.shape not in ((), (p,)):
        raise ValueError(
            f"{name} must be a number, or one for each of the {p:,} features, but its shape is "
            f"{side.shape}"
        )
    return (xp if traced else np).broadcast_to(side.astype(backend.dtype), (p,))
