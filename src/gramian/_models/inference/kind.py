"""What a kind of model must say for ``infer``, and the sandwich that it then gets."""

import abc
from typing import ClassVar, TypedDict, cast

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, run, xp
from gramian._core.rows import Rows
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.groups import GroupedRows, parse_groups, row_count
from gramian._data.host import HostRows
from gramian._data.warn import warn
from gramian._models.inference.options import (
    CLUSTERED,
    CovType,
    Given,
    InferenceOptions,
    WeightType,
)
from gramian._results.estimates import Inferred
from gramian._results.fit import Fit
from gramian._results.inference import Influence
from gramian._solvers.inference import series
from gramian._solvers.inference.aliasing import Aliasing
from gramian._solvers.inference.clusters import Method, clustered, clustered_traced
from gramian._solvers.inference.effective import EffectiveDof
from gramian._solvers.inference.sandwich import Sandwich, Scored, heteroscedastic, restricted
from gramian._solvers.inference.tests import Sampling, Tests

DEPENDENT = (
    "X has dependent columns, whose effects cannot be told apart: their standard errors and tests "
    "are NaN. Drop the redundant ones"
)
UNEVEN = "the noise is uneven"


class TableFields(TypedDict):
    """Those of any ``Inferred``."""

    coef: Array
    intercept: Array
    stderr: Array
    tvalue: Array
    pvalue: Array
    lower: Array
    upper: Array
    test_dof: Array | None
    intercept_stderr: Array
    intercept_tvalue: Array
    intercept_pvalue: Array
    intercept_lower: Array
    intercept_upper: Array
    intercept_test_dof: Array | None
    cov: Array | None
    level: Array
    cov_type: str
    weight_type: str | None
    clusters: Array | None
    lags: int | None
    _effective: EffectiveDof | None
    _aliasing: Aliasing | None


class Inferable(abc.ABC):
    """A fit beside its rows. A subclass's constructor sets:

    - ``scored``, whose scores are of the ``rows``.
    - ``noisy`` (k,): whether residuals are left by which to measure each response's noise.
    - ``weighted``: whether the rows have weights.
    """

    scored: Scored
    rows: Rows
    noisy: Array
    weighted: bool

    #: Whether ``estimate_dispersion`` changes the model.
    disperses = False
    #: With sampling weights the errors are a sandwich, unless others are asked for.
    default_weights: ClassVar[WeightType] = "precisions"

    def __init__(
        self, data: Dataset, options: InferenceOptions, robust_type: CovType = "HC3"
    ) -> None:
        """``robust_type`` is the sandwich that covers best, for independent rows."""
        self.data, self.rows, self.options, self.robust_type = data, data.rows, options, robust_type
        sampled = "sampling" in (options.weight_type, self.default_weights)
        self.cov_type = options.cov_type or (robust_type if sampled else "classical")

    @abc.abstractmethod
    def result(self, sandwich: Sandwich) -> Inferred:
        """Delivered."""

    @abc.abstractmethod
    def contradiction(self) -> str | None:
        """On the host, what a sample of the rows says against classical errors, if anything."""

    def influence(self) -> Influence:
        raise TypeError("influence is for a fit of gm.ols, gm.polyfit or gm.glm")

    def heteroscedastic(self, kind: Array) -> Array:
        return run(heteroscedastic, self.rows, self.scored, kind)

    def sandwich(self, given: Given) -> Sandwich:
        if self.cov_type == "classical":
            return Sandwich()
        if self.cov_type in CLUSTERED:
            return self._clustered(given, cast(Method, self.cov_type))
        if self.cov_type == "HAC":
            return self._autocorrelated()
        shape = self.heteroscedastic(xp.asarray(int(self.cov_type[2]), np.int32))
        if (
            backend.host
            and not self.options.cov_type
            and self.noisy.any()
            and np.isnan(shape).any()
        ):
            self.cov_type = "HC1"  # the choice was ours, and a row has leverage 1
            shape = self.heteroscedastic(xp.ones((), np.int32))
        return Sandwich(shape)

    def table(self, sampling: Sampling, tests: Tests, sandwich: Sandwich) -> TableFields:
        """For arrays (..., 1 + p, k), whose leading axes all fields then have."""
        value, lead = sampling.value.reshape(tests.stderr.shape), tests.stderr.shape[:-2]
        first, rest = np.s_[..., 0, :], np.s_[..., 1:, :]
        weights, clusters = self.default_weights if self.weighted else None, sandwich.clusters
        return TableFields(
            coef=value[rest],
            intercept=value[first],
            stderr=tests.stderr[rest],
            tvalue=tests.tvalue[rest],
            pvalue=tests.pvalue[rest],
            lower=tests.lower[rest],
            upper=tests.upper[rest],
            test_dof=None if tests.dof is None else tests.dof[rest],
            intercept_stderr=tests.stderr[first],
            intercept_tvalue=tests.tvalue[first],
            intercept_pvalue=tests.pvalue[first],
            intercept_lower=tests.lower[first],
            intercept_upper=tests.upper[first],
            intercept_test_dof=None if tests.dof is None else tests.dof[first],
            cov=tests.cov,
            level=xp.broadcast_to(self.options.level, lead),
            cov_type=self.cov_type,
            weight_type=self.options.weight_type or weights,
            clusters=None if clusters is None else xp.broadcast_to(clusters, lead),
            lags=sandwich.lags,
            _effective=sampling.effective,
            _aliasing=sampling.aliasing,
        )

    def warn_of(self, sandwich: Sandwich) -> None:
        """On the host, of a sandwich that leaves some tests without a variance."""
        if (shape := sandwich.shape) is None or self.cov_type == "classical":
            return
        if np.isnan(shape).any():
            warn(f"a row has leverage 1, where {self.cov_type} is undefined: use cov_type='HC1'")
        elif not (restricted(shape, xp.diag(self.scored.used * 1.0))[1] & self.noisy).any():
            return
        elif self.cov_type in CLUSTERED:
            warn(
                "the cluster covariance is not positive definite, as happens with more parameters "
                "than clusters, with a column that is nonzero in one cluster alone, and with two "
                "groupings. Tests that cannot be made are NaN"
                + ", and such a column's standard error is too small"
                * (self.cov_type == "CR1")
            )
        else:
            warn(
                f"the {self.cov_type} covariance is singular, since it sees no noise in rows "
                "that are fitted exactly, such as a level's only row. Tests that cannot be made "
                "are NaN, and the standard errors that rest on those rows are too small: group "
                "rare levels, or use cov_type='classical'"
            )

    def _clustered(self, given: Given, method: Method) -> Sandwich:
        groups = parse_groups(self.data.rows, given.X, given.groups)
        if not isinstance(self.rows, HostRows):
            size = row_count(self.rows) if checks.has_tracer(groups) else int(np.max(groups)) + 1
            return run(clustered_traced, self.rows, self.scored, groups, size=size, method=method)
        sandwich, covers = clustered(
            GroupedRows(self.rows, cast(np.ndarray, groups)), self.scored, method
        )
        if not np.greater(sandwich.clusters or 0, 1):
            raise ValueError("a grouping has only one cluster, and the errors need at least two")
        if method == "CR1" and not covers:
            warn(
                "some coefficients rest on so few clusters that their CR1 errors are too small: "
                "use cov_type='cluster', which corrects them"
            )
        return sandwich

    def _autocorrelated(self) -> Sandwich:
        self.rows.check_ordered("times")
        n, needed = row_count(self.rows), None
        if self.options.lags is not None:
            if (lags := checks.integer("lags", self.options.lags)) >= n:
                raise ValueError(f"lags is {lags:,}, and must be less than the {n:,} rows")
        else:
            found = backend.stop_gradient(run(series.persistence, self.rows, self.scored))
            # The lags shape the computation, so a tracer cannot choose them.
            if not checks.has_tracer(found) and np.isfinite(found):
                needed = series.needed_lags(float(found), n)
            lags = series.usual_lags(n) if needed is None else min(needed, n // 2)
        shape = run(series.autocorrelated, self.rows, self.scored, lags=lags)
        if needed is None:
            return Sandwich(shape, lags=lags)
        if backend.host and needed > lags and self.noisy.any():
            warn(
                f"the noise persists for so long that {n:,} rows cannot measure it, and the errors "
                "may be too small: model the dependence, as by differences or a lagged y"
            )
        return series.few_windows(shape, self.scored, lags, n)


def need_rows(rows: Rows, purpose: str) -> None:
    if not rows.rereadable:
        raise TypeError(
            f"{purpose} needs the rows: pass X and y, or batches that can be read again, not "
            "moments or an iterator"
        )


def precision_of(fit: Fit) -> Array:
    """The ``eps`` of the dtype that a fit was found in, or of this call's if that is coarser."""
    return xp.asarray(
        max(jax.dtypes.finfo(fit.coef.dtype).eps, xp.finfo(backend.dtype).eps), backend.dtype
    )
