"""What descent is given: a static configuration, and a problem whose numbers are data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.sharding import Mesh
from jax.typing import ArrayLike

from gramian._core.rows import T
from gramian._data.sharding import over_runs
from gramian._solvers.descent.models import Model
from gramian._solvers.descent.optimizer import Hyperparameters, Optimizer


@dataclass(frozen=True)
class Config:
    """The choices that shape the compiled code."""

    optimizer: Optimizer
    batch_size: int | None
    shuffle: bool
    shuffle_buffer: int | None
    record_path: bool
    #: Whether reverse mode may see the steps, whose count must then be fixed.
    traced: bool
    mesh: Mesh | None
    #: Whether the steps suit ``as_one_kernel``: one row, one response and an entrywise optimiser.
    fused: bool

    def each_run(self, function: Callable[..., T], runs: Any, *shared: Any) -> T:
        """``function(run, *shared)`` along the leading axis of ``runs``."""
        mapped = jax.vmap(function, (0, *[None] * len(shared)))
        return over_runs(mapped, self.mesh, runs, *shared)

    def steps_per_epoch(self, n_rows: Any) -> Any:
        return 1 if self.batch_size is None else -(-n_rows // self.batch_size)


class Certificate(NamedTuple):
    """For each run: a lower bound on its objective, and the objective that is near ``enough``."""

    least: Array
    enough: Array
    #: False where other parameters do as well.
    unique: Array


class Stopping(NamedTuple):
    tol: Array
    #: False for ``tol=0``, where ``tol`` holds the default and only sets the status.
    at_tol: Array
    patience: ArrayLike | None
    #: From a ``Certificate``; NaN while the host has put that off.
    enough: ArrayLike = math.inf


class Decay(NamedTuple):
    """The automatic rate's multiplier at update t is 2^(−halving·t) / (1 + harmonic·t)."""

    harmonic: Array | float
    halving: Array | float


class DescentProblem(NamedTuple):
    model: Model
    #: Each leaf has the runs on its first axis.
    hyper: Hyperparameters
    stopping: Stopping
    decay: Decay | None
