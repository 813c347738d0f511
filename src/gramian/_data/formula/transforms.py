"""The functions of a formula that learn from the rows: splines, polynomials and scaling.

Each has a step that learns a ``State`` from a whole column, and one that applies it to any rows.
Both take the options of the call, which the first one's signature lists.
"""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gramian._core.limits import MAX_DEGREE
from gramian._data.checks import integer

State = tuple[tuple[float, ...], ...]
Options = dict[str, object]


class Stateful(NamedTuple):
    learn: Callable[..., Sequence[Iterable[float]]]
    #: From (x, state, options) to (n,), or to (n, columns) for a basis.
    apply: Callable[[np.ndarray, State, Options], np.ndarray]


def _library() -> ModuleType:
    try:
        return importlib.import_module("formulaic.transforms")
    except ImportError as error:
        raise ImportError(
            "splines and poly need formulaic: pip install 'gramian[formula]'"
        ) from error


def _size(name: str, value: object, at_least: int = 1) -> int:
    if (size := integer(name, value, at_least)) > MAX_DEGREE:
        raise ValueError(f"{name} is {size:,}, and the limit is {MAX_DEGREE:,}")
    return size


def _columns(basis: Mapping[int, np.ndarray]) -> np.ndarray:
    return np.column_stack(list(basis.values()))


def _learn_bs(
    x: np.ndarray,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str | None = None,
) -> list[list[float]]:
    least = _size("degree", degree, 0) + bool(include_intercept)
    low, high = _bounds(x, lower_bound, upper_bound)
    if df is not None and knots is not None:
        raise ValueError("it takes df or knots, not both")
    inner = np.sort(np.array([] if knots is None else knots, float, ndmin=1))
    x = x[(low <= x) & (x <= high)]
    if not (low < high and (low <= inner).all() and (inner <= high).all()) or (df and not len(x)):
        raise ValueError(f"its knots must lie in a range, and that is {low:g} to {high:g}")
    if df is None:
        inner = _moved_inside(
            np.unique(inner) if np.isin(inner, (low, high)).any() else inner, low, high
        )
        return [[low, *inner, high]]
    shares = np.linspace(0, 1, _size("df", df, max(least, 1)) - least + 2)[1:-1]
    inner = np.quantile(x, shares)
    places, ties = np.unique(inner, return_counts=True)
    # Many equal values pile up knots, between which there are no rows to fit.
    if (ties > np.where(np.isin(places, (low, high)), 1, max(degree, 1))).any():
        inner = np.quantile(np.unique(x), shares)
    return [[low, *_moved_inside(inner, low, high), high]]


def _bounds(x: np.ndarray, low: float | None, high: float | None) -> tuple[float, float]:
    return x.min() if low is None else low, x.max() if high is None else high


def _moved_inside(knots: np.ndarray, low: float, high: float) -> np.ndarray:
    """A knot on a bound moves an eighth of the way to the next one, as in R."""
    above, below = knots[knots > low].min(initial=high), knots[knots < high].max(initial=low)
    moved = [low + (above - low) / 8, high - (high - below) / 8]
    return np.select([knots == low, knots == high], moved, knots)


def _bs(x: np.ndarray, state: State, options: Options) -> np.ndarray:
    ((low, *inner, high),) = state
    how = _size("degree", options["degree"], 0), options["include_intercept"]
    beyond = options["extrapolation"] or "extend"
    return _columns(_library().basis_spline(x, None, inner, *how, low, high, beyond))


def _cubic(name: str) -> Stateful:
    def learn(
        x: np.ndarray,
        df: int | None = None,
        knots: Sequence[float] | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: str | None = None,
        extrapolation: str | None = None,
    ) -> list[Sequence[float]]:
        found: dict[str, Any] = {}
        spline = _library().TRANSFORMS[name]
        if knots is not None:
            knots = _moved_inside(np.unique(knots), *_bounds(x, lower_bound, upper_bound)).tolist()
        spline(
            x, df and _size("df", df), knots, lower_bound, upper_bound, constraints, _state=found
        )
        return [found["knots"], *(() if constraints is None else found["constraints"])]

    def apply(x: np.ndarray, state: State, options: Options) -> np.ndarray:
        (low, *inner, high), *constraints = state
        _size("the number of knots", len(inner), 0)
        spline, beyond = _library().TRANSFORMS[name], options["extrapolation"] or "extend"
        return _columns(
            spline(x, None, inner, low, high, constraints or None, extrapolation=beyond)
        )

    return Stateful(learn, apply)


def _learn_poly(x: np.ndarray, degree: int = 1, raw: bool = False) -> list[list[float]]:
    if raw:
        return []
    if _size("degree", degree) >= len(np.unique(x)):
        raise ValueError(f"degree {degree} needs more than {len(np.unique(x))} different values")
    found: dict[str, dict[int, float]] = {}
    _library().poly(x, degree, _state=found)
    return [[found[name][k] for k in sorted(found[name])] for name in ("alpha", "norms2")]


def _poly(x: np.ndarray, state: State, options: Options) -> np.ndarray:
    found = {} if options["raw"] else dict(zip(("alpha", "norms2"), state, strict=True))
    degree = _size("degree", options["degree"])
    return np.asarray(_library().poly(x, degree, options["raw"], _state=found))


def _learn_scale(
    x: np.ndarray, center: float = True, scale: float = True, ddof: int = 1
) -> list[list[float]]:
    """As in R, each of the two is a number, or whether to take it from the rows."""
    if not (isinstance(center, int | float) and isinstance(scale, int | float)):
        raise TypeError("center and scale are each True, False or a number")
    if center is True:
        center = x[0] + (x - x[0]).mean()
    if isinstance(scale, bool):
        scale = np.sqrt(((x - center) ** 2).sum() / (len(x) - ddof)) if scale else 1
    if not scale:
        raise ValueError("it has no spread to divide by")
    return [[center, scale]]


def _affine(x: np.ndarray, state: State, options: Options) -> np.ndarray:
    ((centre, scale),) = state
    return (x - centre) / scale


STATEFUL = {
    "bs": Stateful(_learn_bs, _bs),
    "cr": _cubic("cr"),
    "cc": _cubic("cc"),
    "poly": Stateful(_learn_poly, _poly),
    "center": Stateful(lambda x: _learn_scale(x, scale=False), _affine),
    "scale": Stateful(_learn_scale, _affine),
    "standardize": Stateful(lambda x, ddof=0: _learn_scale(x, ddof=ddof), _affine),
}

#: Those that give several columns.
BASES = ("bs", "cr", "cc", "poly")


def held_range(
    name: str, options: Options, state: State, x: np.ndarray
) -> tuple[float, float] | None:
    """Beyond its bounds and its training rows, a spline keeps its end value unless told how."""
    if name not in ("bs", "cr") or options["extrapolation"] is not None:
        return None
    return float(x.min(initial=state[0][0])), float(x.max(initial=state[0][-1]))


def spans_constant(name: str, options: Options) -> bool:
    """Whether a basis's columns add up to 1, so that beside an intercept one has to go."""
    if name in ("cr", "cc"):
        return options["constraints"] is None
    return bool(options.get("include_intercept"))


def needs_rows(options: Options) -> bool:
    """Whether the options leave anything to be learnt."""
    placed = all(options.get(key) is not None for key in ("knots", "lower_bound", "upper_bound"))
    return not (options.get("raw") or (placed and options.get("constraints") is None))
