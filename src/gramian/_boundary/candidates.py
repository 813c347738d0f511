"""A grid of degrees, mixes and penalties, checked."""

import dataclasses
import math
from typing import Any

import numpy as np

from gramian._boundary import checks
from gramian._boundary.data import Data
from gramian._boundary.penalty import open_penalty
from gramian._boundary.polynomial import expanded, open_basis
from gramian._boundary.side import has_tracer
from gramian._selection.family import Family
from gramian._solvers.penalized.grid import N_LAMS

#: The most errors, or coefficients, that are held for all candidates: 4 GB in float64.
MAX_VALUES = 500_000_000


@dataclasses.dataclass(frozen=True)
class Candidates:
    """A family for each of ``ratios``. The settings are as given: a vector of them is an axis."""

    families: list[Family]
    degrees: np.ndarray | None
    ratios: Any
    lams: Any
    unpenalised: bool

    @property
    def shape(self) -> tuple[int, ...]:
        lams = (N_LAMS,) if self.lams is None else self.lams.shape
        return (*getattr(self.degrees, "shape", ()), *self.ratios.shape, *lams)

    def settings(self, xp: Any, lams: Any) -> dict[str, Any]:
        """The fields of a result, given the penalties that every candidate had."""
        shape, trailing = self.shape, 1 if self.lams is None else self.lams.ndim
        lams = lams.reshape(shape)
        axes = {"degree": self.degrees, "l1_ratio": self.ratios}
        axes = {name: values for name, values in axes.items() if np.ndim(values)}
        if trailing:
            axes["lam"] = lams if self.lams is None else self.lams

        def spread(values: Any, after: int) -> Any:
            return xp.broadcast_to(values.reshape(values.shape + (1,) * after), shape)

        degrees = self.degrees
        return {
            "lams": lams,
            "l1_ratio": spread(self.ratios, trailing),
            "degrees": None if degrees is None else spread(degrees, trailing + self.ratios.ndim),
            "_axis_names": tuple(axes),
            "_axis_values": tuple(axes.values()),
        }

    def check_size(self, each: int, what: str) -> None:
        if (count := math.prod(self.shape)) * each > MAX_VALUES:
            raise ValueError(
                f"{count:,} candidates with {each:,} {what} each are {count * each:,} values, and "
                f"the limit is {MAX_VALUES:,}: use a smaller grid"
            )


def open_candidates(data: Data, call: Any) -> Candidates:
    """From the arguments in ``call``. Degrees alone are unpenalised; otherwise as for ``path``."""
    degrees = None if call.degrees is None else _degrees(call.degrees)
    lams, ratios = call.lams, call.l1_ratio
    if lams is None and ratios is None and degrees is not None:
        lams = 0.0
    lams = None if lams is None else axis(data, "lams", lams)
    ratios = axis(data, "l1_ratio", 1.0 if ratios is None else ratios, at_most=1)
    unpenalised = lams is not None and is_zero(lams)
    direct = unpenalised and np.size(call.lams) == 1 and data.host
    terms = data if degrees is None else expanded(data, open_basis(data, int(degrees.max())))
    penalty = open_penalty(terms, 0.0, call.standardize, call.penalty_factor)
    tol = data.numbers("tol", call.tol, at_least=0)
    max_iter = np.int32(min(checks.integer("max_iter", call.max_iter, 1), 2**31 - 1))

    def family(ratio: Any) -> Family:
        solver = "ridge" if unpenalised or is_zero(ratio) else "lasso"
        own = penalty if solver == "ridge" else penalty._replace(l1_ratio=ratio)
        if unpenalised:
            own = open_penalty(terms, 0.0, False, None)
        return Family(
            lams=None if lams is None else lams.reshape(-1),
            penalty=own,
            tol=tol,
            max_iter=max_iter,
            solver="ols" if direct else solver,
            fit_intercept=bool(call.fit_intercept),
        )

    found = Candidates(
        [family(ratio) for ratio in ratios.reshape(-1)], degrees, ratios, lams, unpenalised
    )
    found.check_size(terms.rows.n_features * data.rows.n_responses, "coefficients")
    return found


def axis(data: Data, name: str, values: Any, **bounds: Any) -> Any:
    values = data.numbers(name, values, ndim=(0, 1), at_least=0, **bounds)
    if values.size == 0:
        raise ValueError(f"the grid is empty: {name} has no values")
    return values


def is_zero(value: Any) -> bool:
    return not has_tracer(value) and not np.any(value)


def _degrees(given: Any) -> np.ndarray:
    if np.ndim(given) == 0:
        return np.array(checks.integer("degrees", given, at_least=1))
    if len(given) == 0:
        raise ValueError("the grid is empty: degrees has no values")
    return np.array([checks.integer("each of degrees", degree, at_least=1) for degree in given])
