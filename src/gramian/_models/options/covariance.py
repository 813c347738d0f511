"""The kind of covariance that ``infer`` is asked for: checked, estimated and judged."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.groups import GroupedRows, parse_groups, row_count
from gramian._data.host import HostRows
from gramian._data.warn import warn
from gramian._models.options.types import Data, Integer
from gramian._solvers.dependence import autocorrelated, clustered, clustered_traced
from gramian._solvers.sandwich import Sandwich, Scored, heteroscedastic

CovType = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]


class CovarianceOptions(NamedTuple):
    """As the user gave them, with the ``X`` in which ``groups`` may name columns."""

    cov_type: CovType
    groups: Any
    lags: Integer | None
    X: Data

    def check(self) -> None:
        checks.choice("cov_type", self.cov_type, get_args(CovType))
        if (self.groups is None) == (self.cov_type == "cluster"):
            raise TypeError('cov_type="cluster" and groups go together: give both or neither')
        if self.lags is not None and self.cov_type != "HAC":
            raise TypeError('lags is for cov_type="HAC"')

    def sandwich(
        self, data: Dataset, model: Scored, independent: Callable[..., Array] = heteroscedastic
    ) -> Sandwich:
        """On rows that have been read before. ``independent`` is the route to HC0 to HC3."""
        if self.cov_type == "classical":
            return Sandwich()
        if self.cov_type not in ("cluster", "HAC"):
            return Sandwich(data.run(independent, model, np.int32(self.cov_type[2])))
        if self.cov_type == "HAC":
            data.rows.check_ordered("times")
            lags = self._lags(row_count(data.rows))
            return Sandwich(data.run(autocorrelated, model, lags=lags), lags=lags)
        groups = parse_groups(data.rows, self.X, self.groups)
        if not isinstance(data.rows, HostRows):
            return Sandwich(*data.run(clustered_traced, model, groups))
        shape, count = clustered(GroupedRows(data.rows, cast(np.ndarray, groups)), model)
        if count < 2:
            raise ValueError("a grouping has only one cluster, and the errors need at least two")
        if count < limits.FEW_CLUSTERS:
            warn(
                f"there are only {int(count)} clusters, and with fewer than {limits.FEW_CLUSTERS} "
                "the standard errors tend to be too small: trust only clear results"
            )
        return Sandwich(shape, count)

    def judge(self, shape: Array, singular: Array) -> None:
        """On the host, warn of a sandwich that leaves some tests without a variance."""
        if np.isnan(shape).any():
            warn(f"a row has leverage 1, where {self.cov_type} is undefined: use cov_type='HC1'")
        elif self.cov_type == "cluster" and singular:
            warn(
                "the cluster covariance is not positive definite, as happens with more parameters "
                "than clusters, with a column that is nonzero in one cluster alone, and with two "
                "groupings. Tests that cannot be made are NaN, and such a column's standard error "
                "is too small"
            )
        elif singular:
            warn(
                f"the {self.cov_type} covariance is singular, since it sees no noise in rows "
                "that are fitted exactly, such as a level's only row. Tests that cannot be made "
                "are NaN, and the standard errors that rest on those rows are too small: group "
                "rare levels, or use cov_type='classical'"
            )

    def _lags(self, n: int) -> int:
        if self.lags is None:
            return int(4 * (n / 100) ** (2 / 9))
        if (lags := checks.integer("lags", self.lags)) >= n:
            raise ValueError(f"lags is {lags:,}, and must be less than the {n:,} rows")
        return lags
