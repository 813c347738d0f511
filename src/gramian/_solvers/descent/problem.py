"""What descent is given: a static configuration, and a problem whose numbers are data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, overload

from jax import Array
from jax.sharding import Mesh
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp
from gramian._core.rows import T
from gramian._data.sharding import over_runs
from gramian._solvers.descent.models import Model
from gramian._solvers.descent.optimizer import (
    Hyperparameters,
    Optimizer,
    TrainState,
    is_scored_elsewhere,
)

#: It is an array where it comes from the data, or from a run that is continued.
Count: TypeAlias = int | Array


class Guidance(NamedTuple):
    """How runs depart from the textbook's steps."""

    variance_reduction: bool
    #: That of the preconditioner's sketch; 0 for none.
    rank: int
    #: Whether any run has an L1 term or bounds.
    kinked: bool
    #: Whether the rate is ours to set.
    automatic: bool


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
    #: Whether updates suit ``as_one_kernel``: a linear model and an entrywise optimiser, on a CPU.
    fused: bool = False
    shuffle_buffer: int | None = None
    #: The updates between evaluations; None for an epoch.
    period: int | None = None
    #: Whether the entries of the history are spaced by the logarithm instead.
    logarithmic: bool = False
    #: What an evaluation takes. After "loss", the gradient is taken once, where the runs end.
    evaluates: Literal["all", "loss", "gradient"] = "all"
    #: The periods whose ends are evaluated together, as that many sets of runs.
    sets: int = 1
    #: None without variance reduction and preconditioning.
    guidance: Guidance | None = None

    def shared_out(self, function: Callable[..., T], runs: object, *shared: object) -> T:
        """``function(runs, *shared)``, in a kernel with some of the runs on each device."""
        return over_runs(function, None if backend.host else self.mesh, runs, *shared)

    def each_run(
        self, function: Callable[..., T], runs: object, *shared: object, in_turn: bool = False
    ) -> T:
        """``function(run, *shared)`` along the leading axis of ``runs``."""

        def mapped(runs: object, *shared: object) -> T:
            return backend.map(lambda run: function(run, *shared), runs, at_once=not in_turn)

        return self.shared_out(mapped, runs, *shared)

    def goes_onward(self, train: TrainState) -> bool:
        """Whether steps take the gradient on all rows at another θ than the one that is scored."""
        return is_scored_elsewhere(train) and not (self.batch_size and self.guidance is None)

    @overload
    def steps_per_epoch(self, n_rows: int) -> int: ...
    @overload
    def steps_per_epoch(self, n_rows: Array) -> Count: ...
    def steps_per_epoch(self, n_rows: Count) -> Count:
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

    epoch: Count
    #: The batches of that epoch that have been taken.
    offset: Count
    first: Count
    total: Count
    period: Count
    #: Where periods differ in length, the updates before each, and then all.
    ends: Array | None = None

    def before(self, number: Count) -> Array:
        """The updates of so many periods."""
        if self.ends is None:
            return xp.minimum(number * self.period, self.total)
        return self.ends[xp.minimum(number, len(self.ends) - 1)]

    def part(self, number: Count) -> tuple[Array, Array]:
        """The first update of the period of this number, and its length."""
        before = self.before(number)
        return self.first + before, self.before(number + 1) - before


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
    #: What a preconditioner's sketches multiply the Hessian by.
    probes: Array | None = None
