"""Coefficients with standard errors and tests, as fields, as text and as a tidy table."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gramian._core.record import (
    OccasionalValues,
    OptionalValues,
    Values,
    optional,
    per_response,
    static,
)
from gramian._data.alignment import responses_of
from gramian._results.fit import Fit
from gramian._solvers.joint import Sampling

#: The columns of the table after ``coef``; the intercept's are the fields ``intercept_<name>``.
COLUMNS = ("stderr", "tvalue", "pvalue", "lower", "upper")


class Estimates(Fit):
    """A fit that prints as a table. A subclass gives that its heading and its measures of fit."""

    stderr: Values = per_response()
    tvalue: Values = per_response()
    pvalue: Values = per_response()
    lower: Values = per_response()
    upper: Values = per_response()
    intercept_stderr: Values = per_response()
    intercept_tvalue: Values = per_response()
    intercept_pvalue: Values = per_response()
    intercept_lower: Values = per_response()
    intercept_upper: Values = per_response()
    cov: OptionalValues = per_response()
    level: Values
    _fit_intercept: bool = static()

    def __repr__(self) -> str:
        single = not isinstance(self.stderr, jax.core.Tracer) and np.ndim(self.status) == 0
        return self._table() if single else super().__repr__()

    @property
    def _responses(self) -> dict[int, object]:
        """The places on the last axis that the tables show, and their labels."""
        return {k: k for k in range(np.size(self.intercept))}

    def _table(self) -> str:
        raise NotImplementedError

    def _columns(self) -> dict[str, Any]:
        if np.ndim(self.status):
            return super()._columns()
        terms, columns = _term_columns(self)
        places, shown = list(self._responses), list(self._responses.values())
        labels = {} if self._vector else {"response": [label for label in shown for _ in terms]}
        if names := responses_of(self._schema):
            labels["response_name"] = [names[k] for k in places for _ in terms]
        values = {name: v.T[places].ravel() for name, v in columns.items()}
        return labels | {"term": terms * len(places)} | values


class Inferred(Estimates):
    """What ``infer`` gives for any model."""

    count: Values
    dof: Values
    cov_type: str = static()
    clusters: OccasionalValues = optional(default=None)
    lags: int | None = static(default=None)

    @property
    def _dispersed(self) -> bool:
        """Whether the scale of the noise is estimated."""
        return True

    @property
    def _student(self) -> bool:
        return self._dispersed or self.clusters is not None

    @property
    def _degrees_of_freedom(self) -> Values | float:
        """Those of its tests."""
        if self.clusters is not None:
            return self.clusters - 1
        return self.dof if self._dispersed else np.inf

    @property
    def _errors(self) -> str:
        clusters = "" if self.clusters is None else f" ({int(self.clusters):,} clusters)"
        lags = "" if self.lags is None else f" ({self.lags:,} lag{'s' * (self.lags != 1)})"
        return f"{int(self.count):,} rows, {self.cov_type} standard errors{clusters}{lags}"

    def _sampling(self) -> Sampling:
        """On a result that has its response axis."""
        raise NotImplementedError


def table(
    fit: Estimates, heading: list[str], measures: Callable[[int], list[str]], statistic: str = "t"
) -> str:
    """The heading, and for each response k its terms and the lines ``measures(k)``."""
    terms, columns = _term_columns(fit)
    level, lines = f"{100 * float(fit.level):g}%", list(heading)
    header = ["", "coef", "stderr", statistic, "p", f"{level} lower", f"{level} upper"]
    names = responses_of(fit._schema)
    for k, label in fit._responses.items():
        formats = zip(columns.values(), (".6g", ".4g", ".2f", ".3g", ".6g", ".6g"), strict=True)
        cells = [[_number(v, spec) for v in values[:, k]] for values, spec in formats]
        lines += (
            [""]
            if fit._vector
            else ["", f"Response {label!r}" + (f", {names[k]!r}" if names else "")]
        )
        lines += [*_aligned(header, [list(map(_plain, terms)), *cells])]
        lines += ["", *below] if (below := measures(k)) else []
    return "\n".join(lines)


def _term_columns(fit: Estimates) -> tuple[list[str], dict[str, np.ndarray]]:
    """The terms, and an array (terms, k) for each statistic."""
    terms = ["intercept", *(fit.names or (f"x{j}" for j in range(len(fit.coef))))]
    pairs = {"coef": "intercept"} | {name: f"intercept_{name}" for name in COLUMNS}
    columns = {
        name: np.insert(getattr(fit, name), 0, getattr(fit, first), 0)
        for name, first in pairs.items()
    }
    skip = int(not fit._fit_intercept)
    return terms[skip:], {name: v.reshape(len(terms), -1)[skip:] for name, v in columns.items()}


def _aligned(header: list[str], columns: list[list[str]]) -> list[str]:
    columns = [[title, *cells] for title, cells in zip(header, columns, strict=True)]
    widths = [max(map(len, cells)) for cells in columns]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in zip(*columns, strict=True)
    ]


def _number(value: float, spec: str) -> str:
    return format(value, ".3g" if spec.endswith("f") and abs(value) >= 1e6 else spec)


def _plain(text: str) -> str:
    """Control characters as escapes, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
