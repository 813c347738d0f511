"""What a run of descent is given: its fixed method, its lanes and their shared setting."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import optax
from jax import Array
from jax.sharding import Mesh

from gramian._core.penalty import Penalty, PenaltyOptions
from gramian._data.sharding import over_lanes
from gramian._solvers.descent.coordinates import Coordinates


@dataclass(frozen=True)
class Method:
    """The choices that shape the compiled code."""

    loss: str | Callable[..., Array]
    factory: Callable[..., optax.GradientTransformation]
    #: The factory's options that are not numbers, as (name, value) pairs.
    flags: tuple[tuple[str, Any], ...]
    batch_size: int | None
    shuffle: bool
    fit_intercept: bool
    #: False for a user's own pytree, which has no coordinates and no penalty.
    linear: bool
    #: Whether a user's own loss expects y without a response axis.
    vector: bool
    penalised: bool
    early_stopping: bool
    record_path: bool
    host: bool
    mesh: Mesh | None
    #: Whether the steps suit ``as_one_kernel``: one row, one response and an entrywise optimiser.
    fused: bool

    def optimizer(self, rate: Array, options: dict[str, Array]) -> Any:
        return optax.with_extra_args_support(self.factory(rate, **options, **dict(self.flags)))

    def each_lane(self, function: Callable[..., Any], lanes: Any, *shared: Any) -> Any:
        """``function(lane, *shared)`` along the leading axis of ``lanes``."""
        mapped = jax.vmap(function, (0, *[None] * len(shared)))
        return over_lanes(mapped, self.mesh, lanes, *shared)


class Lane(NamedTuple):
    """The settings that a sweep varies. ``schedule`` is a row of the table of multipliers."""

    rate: Array
    schedule: Array
    lam: Array
    l1_ratio: Array
    options: dict[str, Array]


class Options(NamedTuple):
    """The numbers that all lanes share, as the user gave them."""

    scale: Array
    penalty: PenaltyOptions
    #: Huber's delta, or the quantile.
    knot: Array
    tol: Array
    #: False for ``tol=0``, where ``tol`` holds the default and only sets the status.
    stop: Array
    patience: Array


class Decay(NamedTuple):
    """The automatic rate's multiplier at update t is 2^(−halving·t) / (1 + harmonic·t)."""

    harmonic: Array
    halving: Array


class Setting(NamedTuple):
    """What the lanes share, once the data have been seen."""

    options: Options
    n_rows: Array
    mean_weight: Array
    coordinates: Coordinates
    #: The penalty on θ for lam = 1: ``l1`` at l1_ratio 1, and ``l2`` at l1_ratio 0.
    strengths: Penalty
    #: The largest and the smallest eigenvalue of the MSE's Hessian in θ.
    steepest: Array
    flattest: Array
    #: The deviation of each response, and the largest magnitude of their means.
    y_spread: Array
    y_level: Array
    #: The deviation again; for quantile loss, one that outliers in y do not inflate.
    y_bulk: Array
    decay: Decay
