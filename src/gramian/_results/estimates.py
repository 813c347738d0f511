"""Coefficients with standard errors and tests, as fields, as text and as a tidy table."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from gramian._core.backend import xp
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
from gramian._results.tidy import term_columns
from gramian._solvers.inference.aliasing import Aliasing
from gramian._solvers.inference.effective import EffectiveDof
from gramian._solvers.inference.tests import Sampling

#: The columns of the table after ``coef``, and their formats. The intercept's are the fields
#: ``intercept_<name>``. The last two are shown where a result has them.
COLUMNS = {
    "stderr": ".4g",
    "tvalue": ".2f",
    "pvalue": ".3g",
    "lower": ".6g",
    "upper": ".6g",
    "test_dof": ".1f",
    "robust_stderr": ".4g",
}
_WEIGHTS = {
    "precisions": "weights as precisions",
    "counts": "weights as counts",
    "sampling": "sampling weights",
}


class Tested(Fit):
    """Coefficients with their standard errors, tests and intervals."""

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
    count: Values
    dof: Values
    cov_type: str = static(default="classical")
    test_dof: OccasionalValues = per_response(default=None)
    intercept_test_dof: OccasionalValues = per_response(default=None)
    _fit_intercept: bool = static()


class Inferred(Tested):
    """What ``infer`` gives for any model. A subclass gives its table a heading and measures."""

    weight_type: str | None = static(default=None)
    clusters: OccasionalValues = optional(default=None)
    lags: int | None = static(default=None)
    robust_stderr: OccasionalValues = per_response(default=None)
    intercept_robust_stderr: OccasionalValues = per_response(default=None)
    _effective: EffectiveDof | None = optional(default=None)
    _aliasing: Aliasing | None = optional(default=None)
    #: Where the rows contradict classical errors: why, and the ``cov_type`` of ``robust_stderr``.
    _contradiction: tuple[str, ...] | None = static(default=None)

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

    @property
    def _dispersed(self) -> bool:
        """Whether the scale of the noise is estimated."""
        return True

    @property
    def _student(self) -> bool:
        return self._dispersed or self.clusters is not None or self._effective is not None

    @property
    def _degrees_of_freedom(self) -> Values | float:
        """Those of its tests."""
        if self.clusters is not None:
            return self.clusters - 1
        return self.dof if self._dispersed else np.inf

    @property
    def _corrected(self) -> bool:
        """Whether its tests have degrees of freedom of their own."""
        return self._effective is not None and bool(self._effective.used)

    @property
    def _errors(self) -> str:
        kind = "CR2" if self.clusters is not None and self._corrected else self.cov_type
        clusters = "" if self.clusters is None else f" ({int(self.clusters):,} clusters)"
        lags = "" if self.lags is None else f" ({self.lags:,} lag{'s' * (self.lags != 1)})"
        weights = "" if self.weight_type is None else f", {_WEIGHTS[self.weight_type]}"
        return f"{int(self.count):,} rows{weights}, {kind} standard errors{clusters}{lags}"

    @property
    def _fit(self) -> Fit:
        """The fit that this was inferred from."""
        raise NotImplementedError

    def _sampling(self) -> Sampling:
        """On a result that has its response axis."""
        raise NotImplementedError

    def _sampled(self, value: Array, loadings: Array, unit: Array, shape: Array | None) -> Sampling:
        dof = xp.asarray(self._degrees_of_freedom, value.dtype)
        return Sampling(value, loadings, unit, shape, dof, self._effective, self._aliasing)

    @property
    def _classes(self) -> int:
        """Those whose parameters are of one likelihood, and so are tested together."""
        return 1

    @property
    def _terms(self) -> dict[str, tuple[str, ...]]:
        """The names that stand for several features."""
        return dict(self._schema.terms) if self._schema else {}

    def _misfit(self) -> "Misfit":
        raise TypeError(
            f"a {type(self).__name__} has no likelihood to compare: use gm.wald on the larger model"
        )

    def _has_response_of(self, other: Self) -> bool:
        """As far as the fit of a constant can tell."""
        raise NotImplementedError


class Misfit(NamedTuple):
    """Between nested models of one ``kind``, the ``value`` falls by ``dispersion`` times a χ²."""

    kind: str
    value: Array
    dispersion: Array


def table(fit: Inferred, heading: list[str], measures: Callable[[int], list[str]]) -> str:
    """The heading, and for each response k its terms and the lines ``measures(k)``."""
    terms, columns = _term_columns(fit)
    level, lines, names = f"{100 * float(fit.level):g}%", list(heading), responses_of(fit._schema)
    cause, remedy = fit._contradiction or (None, None)
    titles = {
        "tvalue": "t" if fit._student else "z",
        "pvalue": "p",
        "lower": f"{level} lower",
        "upper": f"{level} upper",
        "test_dof": "dof",
        "robust_stderr": f"{remedy} stderr",
    }
    header = ["", *(titles.get(name, name) for name in columns)]
    for k, label in fit._responses.items():
        cells = [
            [_number(v, COLUMNS.get(name, ".6g")) for v in values[:, k]]
            for name, values in columns.items()
        ]
        lines += (
            [""]
            if fit._vector
            else ["", f"Response {label!r}" + (f", {names[k]!r}" if names else "")]
        )
        lines += aligned(header, [terms, *cells])
        lines += ["", *below] if (below := measures(k)) else []
    notes = (
        [f"{cause}, so the classical errors are too small: use cov_type={remedy!r}"]
        if cause
        else []
    )
    if fit._aliasing is not None and np.any(fit._aliasing.unit):
        notes.append("nan marks the effects that dependent columns do not identify")
    if fit._corrected and np.isnan(columns["test_dof"]).any() and not notes:
        notes.append("nan marks the effects that rest on one cluster, whose noise cannot be seen")
    return "\n".join(lines + list(map(_plain, notes)))


def _term_columns(fit: Inferred) -> tuple[list[str], dict[str, np.ndarray]]:
    """The terms, and an array (terms, k) for each statistic."""
    terms, columns = term_columns(fit, (n for n in COLUMNS if n != "test_dof" or fit._corrected))
    return terms, {
        name: values.reshape(len(values), np.size(fit.intercept))
        for name, values in columns.items()
    }


def aligned(header: list[str], columns: list[list[str]]) -> list[str]:
    columns = [[title, *map(_plain, cells)] for title, cells in zip(header, columns, strict=True)]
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
