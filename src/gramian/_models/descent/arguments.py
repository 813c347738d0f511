"""The arguments of ``descend``, ``sweep`` and ``train``. Keywords follow the bases, last first."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import optax
from jax import Array

from gramian._core.link import LinkName
from gramian._data.sharding import Devices
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._solvers.descent.models import PyTree
from gramian._solvers.descent.optimizer import Factory

Schedule: TypeAlias = str | Callable[[Array], Number] | Numbers | None
Switch: TypeAlias = bool | Sequence[bool] | None
Average: TypeAlias = (
    Literal["polyak", "tail", "exponential"] | tuple[Literal["tail", "exponential"], float] | None
)


@dataclass(frozen=True, kw_only=True)
class StepKeywords:
    batch_size: Integer | Sequence[Integer | None] | None = None
    schedule: Schedule | Sequence[Schedule] | Mapping[str, Schedule] = None
    optimizer: Factory | Sequence[Factory] | Mapping[str, Factory] = optax.sgd
    optimizer_options: Mapping[str, object] | None = None


@dataclass(frozen=True, kw_only=True)
class ModelKeywords(StepKeywords):
    variance_reduction: Switch = None
    precondition: Switch = None
    lam: Numbers = 0.0
    l1_ratio: Numbers = 0.0
    standardize: bool = False
    penalty_factor: Labelled | None = None
    bounds: Interval | None = None
    loss: str | Callable[..., Array] = "squared"
    delta: Number = 1.0
    quantile: Number = 0.5
    power: Number = 1.5
    theta: Number | None = None
    link: LinkName | None = None
    weights: Data = None
    fit_intercept: bool = True
    scale: bool = True
    init: PyTree = None
    shuffle: bool = True
    shuffle_buffer: Integer | None = None


@dataclass(frozen=True, kw_only=True)
class RunKeywords:
    seed: Numbers = 0
    tol: Number | None = None
    validation: Data = None
    patience: Integer | None = None
    record_path: bool = False
    warmup: float = 0.0
    updates: Integer | None = None
    record_every: Integer | Literal["log"] | tuple[Literal["log"], Integer] | None = None
    average: Average = None
    metrics: Mapping[str, Callable[..., Number]] | None = None
    progress: bool | Callable[[float], object] = False
    checkpoint: str | os.PathLike[str] | None = None


@dataclass(frozen=True, kw_only=True)
class GridKeywords(RunKeywords):
    devices: Devices = None
    paired: bool = False
    best_by: str | None = None
    maximize: bool = False

    @property
    def tunes(self) -> bool:
        return isinstance(rates := vars(self)["learning_rates"], str) and rates == "tune"


@dataclass(frozen=True)
class DescendArguments(RunKeywords, ModelKeywords):
    X: Data
    y: Data = None
    learning_rate: Number | Literal["auto"] = "auto"
    epochs: Integer | None = None


@dataclass(frozen=True)
class SweepArguments(GridKeywords, ModelKeywords):
    X: Data
    y: Data = None
    learning_rates: Numbers | Mapping[str, Numbers] | Literal["auto", "tune"] | None = None
    epochs: Integer | None = None


@dataclass(frozen=True)
class TrainArguments(GridKeywords, StepKeywords):
    loss: Callable[..., object] | Mapping[str, Callable[..., object]]
    init: PyTree
    data: PyTree
    learning_rates: Numbers | Mapping[str, Numbers] | Literal["tune"] | None = None
    epochs: Integer | None = None
    shuffle: bool = field(default=True, kw_only=True)
    shuffle_buffer: Integer | None = field(default=None, kw_only=True)
    trainable: PyTree = field(default=None, kw_only=True)


RunArguments: TypeAlias = SweepArguments | TrainArguments
