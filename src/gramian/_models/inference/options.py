"""The options of ``infer``, checked."""

from typing import Literal, NamedTuple, get_args

from jax import Array

from gramian._data import checks
from gramian._models.options.types import Data, Integer

CovType = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "CR1", "CR2", "HAC"]
WeightType = Literal["precisions", "counts", "sampling"]
CLUSTERED = "cluster", "CR1", "CR2"


class Given(NamedTuple):
    """The data as the user gave them."""

    X: Data
    y: Data = None
    weights: Data = None
    offset: Data = None
    groups: Data = None


class InferenceOptions(NamedTuple):
    """None leaves a choice to the kind of model."""

    level: Array
    cov_type: CovType | None = None
    lags: Integer | None = None
    weight_type: WeightType | None = None
    estimate_dispersion: bool = False

    @property
    def counted(self) -> bool:
        return self.weight_type == "counts"

    def check(self, given: Given) -> None:
        if self.cov_type is not None:
            checks.choice("cov_type", self.cov_type, get_args(CovType))
        if self.weight_type is not None:
            checks.choice("weight_type", self.weight_type, get_args(WeightType))
        if (given.groups is None) == (self.cov_type in CLUSTERED):
            raise TypeError('cov_type="cluster" and groups go together: give both or neither')
        if self.lags is not None and self.cov_type != "HAC":
            raise TypeError('lags is for cov_type="HAC"')
        if self.weight_type == "sampling" and self.cov_type == "classical":
            raise ValueError("classical errors do not hold under sampling weights: drop cov_type")
        if self.counted and self.cov_type == "HAC":
            raise ValueError("counted rows have no order in time: repeat the rows for HAC errors")
