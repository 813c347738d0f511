"""What descent is given: a static configuration, and a problem whose numbers are data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from jax import Array
from jax.sharding import Mesh
from jax.typing import ArrayLike

from gramian._core.backend import backend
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
    record_path: bool
    #: Whether reverse mode may see the steps, whose count must then be fixed.
    traced: bool
    mesh: Mesh | None
    #: Whether the steps suit ``as_one_kernel``: one row, one response and an entrywise optimiser.
    fused: bool = False
    shuffle_buffer: int | None = None
    #: The updates between evaluations; None for an epoch.
    period: int | None = None

    def each_run(
        self, function: Callable[..., T], runs: Any, *shared: Any, in_turn: bool = False
    ) -> T:
        """``function(run, *shared)`` along the leading axis of ``runs``."""

        def mapped(runs: Any, *shared: Any) -> T:
            return backend.map(lambda run: function(run, *shared), runs, at_once=not in_turn)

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


class Averaging(NamedTuple):
    """The average of the iterates from update ``start`` on, each worth ``decay`` times the next."""

    start: ArrayLike
    decay: ArrayLike


class Span(NamedTuple):
    """Where the runs begin, and the updates that they take in all and between evaluations."""

    epoch: Any
    #: The batches of that epoch that have been taken.
    offset: Any
    first: Any
    total: Any
    period: Any


class Period(NamedTuple):
    """The ``length`` updates from ``first`` on that lie between two evaluations."""

    first: Array
    length: Array
    #: (schedules, steps), and the rows of each batch (steps, batch size), where −1 is padding.
    #: With several seeds in the kernel, the order is (steps, seeds, batch size).
    multipliers: Array
    order: Array | None = None


class DescentProblem(NamedTuple):
    model: Model
    #: Each leaf has the runs on its first axis.
    hyper: Hyperparameters
    stopping: Stopping
    decay: Decay | None
    averaging: Averaging | None
