"""The functions of a formula that learn from the rows: splines, polynomials and scaling.

Each has a step that learns a ``State`` from a whole column, and one that applies it to any rows.
Both take the options of the call, which the first one's signature lists.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian._core.limits import MAX_DEGREE
from gramian._data.checks import integer

State = tuple[tuple[float, ...], ...]


class Stateful(NamedTuple):
    learn: Callable[..., Sequence[Any]]
    #: From (x, state, options) to (n,), or to (n, columns) for a basis.
    apply: Callable[[np.ndarray, State, dict[str, Any]], np.ndarray]


def formulaic() -> Any:
    try:
        import formulaic.transforms
    except ImportError as error:
        raise ImportError("formulas need formulaic: pip install 'gramian[formula]'") from error
    return formulaic


def _size(name: str, value: object, at_least: int = 1) -> int:
    if (size := integer(name, value, at_least)) > MAX_DEGREE:
        raise ValueError(f"{name} is {size:,}, and the limit is {MAX_DEGREE:,}")
    return size


def _columns(basis: Any) -> np.ndarray:
    return np.column_stack(list(basis.values()))


def _learn_bs(
    x: np.ndarray,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "extend",
) -> Sequence[Any]:
    found: dict[str, Any] = {}
    df, degree = df and _size("df", df), _size("degree", degree, 0)
    options = include_intercept, lower_bound, upper_bound, extrapolation
    formulaic().transforms.basis_spline(
        x, df, knots and sorted(knots), degree, *options, _state=found
    )
    knots = found["knots"][degree : len(found["knots"]) - degree]
    if knots != sorted(knots) or knots[0] == knots[-1]:
        raise ValueError(
            f"its knots must lie in a range, and that is {knots[0]:g} to {knots[-1]:g}"
        )
    return [knots]


def _bs(x: np.ndarray, state: State, options: dict[str, Any]) -> np.ndarray:
    ((low, *inner, high),) = state
    how = _size("degree", options["degree"], 0), options["include_intercept"]
    spline = formulaic().transforms.basis_spline
    return _columns(spline(x, None, inner, *how, low, high, options["extrapolation"]))


def _cubic(name: str) -> Stateful:
    def learn(
        x: np.ndarray,
        df: int | None = None,
        knots: Sequence[float] | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: str | None = None,
    ) -> Sequence[Any]:
        found: dict[str, Any] = {}
        spline = formulaic().transforms.TRANSFORMS[name]
        spline(
            x, df and _size("df", df), knots, lower_bound, upper_bound, constraints, _state=found
        )
        return [found["knots"], *(() if constraints is None else found["constraints"])]

    def apply(x: np.ndarray, state: State, options: dict[str, Any]) -> np.ndarray:
        (low, *inner, high), *constraints = state
        _size("the number of knots", len(inner), 0)
        spline = formulaic().transforms.TRANSFORMS[name]
        return _columns(spline(x, None, inner, low, high, constraints or None))

    return Stateful(learn, apply)


def _learn_poly(x: np.ndarray, degree: int = 1, raw: bool = False) -> Sequence[Any]:
    if raw:
        return []
    if _size("degree", degree) >= len(np.unique(x)):
        raise ValueError(f"degree {degree} needs more than {len(np.unique(x))} different values")
    found: dict[str, Any] = {}
    formulaic().transforms.poly(x, degree, _state=found)
    return [[found[name][k] for k in sorted(found[name])] for name in ("alpha", "norms2")]


def _poly(x: np.ndarray, state: State, options: dict[str, Any]) -> np.ndarray:
    found = {} if options["raw"] else dict(zip(("alpha", "norms2"), state, strict=True))
    degree = _size("degree", options["degree"])
    return np.asarray(formulaic().transforms.poly(x, degree, options["raw"], _state=found))


def _affine(x: np.ndarray, state: State, options: dict[str, Any]) -> np.ndarray:
    ((centre, scale),) = state
    return (x - centre) / scale


STATEFUL = {
    "bs": Stateful(_learn_bs, _bs),
    "cr": _cubic("cr"),
    "cc": _cubic("cc"),
    "poly": Stateful(_learn_poly, _poly),
    "center": Stateful(lambda x: [[x.mean(), 1]], _affine),
    "scale": Stateful(lambda x, ddof=1: [[x.mean(), x.std(ddof=ddof)]], _affine),
    "standardize": Stateful(lambda x, ddof=0: [[x.mean(), x.std(ddof=ddof)]], _affine),
}

#: Those that give several columns.
BASES = ("bs", "cr", "cc", "poly")


def spans_constant(name: str, options: dict[str, Any]) -> bool:
    """Whether a basis's columns add up to 1, so that beside an intercept one has to go."""
    if name in ("cr", "cc"):
        return options["constraints"] is None
    return bool(options.get("include_intercept"))


def needs_rows(options: dict[str, Any]) -> bool:
    """Whether the options leave anything to be learnt."""
    placed = all(options.get(key) is not None for key in ("knots", "lower_bound", "upper_bound"))
    return not (options.get("raw") or (placed and options.get("constraints") is None))
