"""Plain descent and momentum on the moments. Their steps are affine, and need no compiler."""

import jax
import numpy as np
import optax
from jax import Array

from gramian._core import limits
from gramian._core.backend import xp
from gramian._core.model import Params
from gramian._solvers.descent.loops import HostLoop
from gramian._solvers.descent.models import Evaluation
from gramian._solvers.descent.objective import Objectives, QuadraticLoss
from gramian._solvers.descent.optimizer import TrainState
from gramian._solvers.descent.problem import Config, DescentProblem, Period
from gramian._solvers.descent.state import (
    RunState,
    Snapshot,
    is_converged,
    is_live,
    is_lost,
    settle,
    snapshot_of,
    snapshots_at,
)


def is_affine(problem: DescentProblem, data: Objectives, config: Config) -> bool:
    if not isinstance(data.train, QuadraticLoss) or config.optimizer.factory is not optax.sgd:
        return False
    extras = config.batch_size, config.mesh, problem.hyper.penalty, problem.averaging, problem.decay
    return (
        all(extra is None for extra in (*extras, problem.stopping.patience, data.watched))
        and config.guidance is None
        and config.optimizer.options(problem.hyper).keys() <= {"momentum", "nesterov"}
        and isinstance(data.held_out, QuadraticLoss | None)
        and len(data.train.gram) <= limits.EXACT_CURVATURE
        and len(problem.hyper.rate) * data.train.anchor.size <= 16 * limits.MOMENT_CELLS
    )


def _packed(theta: Params) -> np.ndarray:
    """(..., k, p + 1), with the intercept last."""
    return np.concatenate([theta.coef.mT, theta.intercept[..., None]], -1)


def _unpacked(packed: np.ndarray) -> Params:
    return Params(packed[..., :-1].mT, packed[..., -1])


class MomentLoop(HostLoop):
    """A stretch takes all its steps first, and then finds the one at which each run stopped.

    The iterates are u = θ − ``origin``, at which the gradient is u · ``hessian`` + ``slope``.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        mse = self.data.train
        assert isinstance(mse, QuadraticLoss)
        self.level, self.hessian = mse.level, np.array(mse.hessian())
        self.mean = np.append(mse.z_mean, 1)
        self.hessian[:, -1] *= self.problem.model.fit_intercept
        self.origin = _packed(Params(mse.anchor, mse.y_mean - mse.z_mean @ mse.anchor))
        self.slope = _packed(Params(mse.slope, 0 * mse.y_mean))

    def stretch(self, states: RunState, seed: Array, done: int) -> tuple[RunState, Snapshot]:
        problem, runs = self.problem, len(states.lost)
        room = min(limits.MOMENT_CELLS // (runs * self.origin.size), limits.MOMENT_STEPS)
        # Stretches grow, so that few steps are wasted on runs that stop early.
        count = min(self.periods - done, max(room, 8), max(done, 64))
        table = self.schedules.table(self.span.first + done, count, count)[problem.hyper.schedule]
        path = self._path(states.train, problem.hyper.rate * table.T)
        self.report(count / self.periods)

        def reached(steps: Array) -> tuple[TrainState, Snapshot]:
            u, *traces = (part[steps, np.arange(runs)] for part in path[1:])
            structure = jax.tree.structure(states.train.opt_state)
            opt_state = jax.tree.unflatten(structure, jax.tree.leaves(list(map(_unpacked, traces))))
            train = TrainState(_unpacked(u + self.origin), opt_state)
            return train, snapshots_at(train, self.data, problem, self.config)

        seen = self._seen(*path[:2])
        ends = is_live(states, problem.stopping) * self._ends(seen, states.reference)
        # The last step is settled apart, since whether a run climbs is seen against the one before.
        each = problem._replace(hyper=problem.hyper._replace(schedule=xp.arange(runs)))
        before = xp.maximum(ends - 1, 0)
        multipliers = table[np.arange(runs), before, None]
        for steps, length in (before, before), (ends, ends - before):
            period = Period(xp.asarray(self.span.first), length, multipliers)
            states = settle(states, *reached(steps), period, each, self.config)

        def until_end(each_step: np.ndarray, last: np.ndarray) -> np.ndarray:
            going = np.arange(1, count + 1)[:, None] < ends
            return np.where(going.reshape(going.shape + (1,) * (last.ndim - 1)), each_step, last)

        recorded = seen.recorded(self.config), states.last.recorded(self.config)
        return states, jax.tree.map(until_end, *recorded)

    def _path(self, train: TrainState, rates: Array) -> np.ndarray:
        """The gradients, the iterates and any momentum, each from before the first step on."""
        options = self.config.optimizer.options(self.problem.hyper)
        momentum, u = options.get("momentum"), _packed(train.theta) - self.origin
        path = np.empty((2 if momentum is None else 3, len(rates) + 1, *u.shape))
        (gradients, iterates), traces, flat = path[:2], path[-1], (-1, u.shape[-1])
        if momentum is not None:
            traces[0] = _packed(train.opt_state[0].trace)
            momentum = np.asarray(momentum).reshape(-1, 1, 1)
        iterates[0], gradients[0] = u, u @ self.hessian + self.slope
        for t, rate in enumerate(rates[..., None, None], 1):
            step = gradients[t - 1]
            if momentum is not None:
                traces[t] = trace = step + momentum * traces[t - 1]
                step = step + momentum * trace if options.get("nesterov") else trace
            u = np.subtract(u, rate * step, out=iterates[t])
            np.add((u.reshape(flat) @ self.hessian).reshape(u.shape), self.slope, out=gradients[t])
        return path

    def _seen(self, gradients: np.ndarray, iterates: np.ndarray) -> Snapshot:
        """What the history and the stopping rule need after each step: (steps, runs, ...)."""
        problem, held_out, shape = self.problem, self.data.held_out, iterates[1:].shape[:2]
        g, u = (part[1:].reshape(-1, *self.origin.shape) for part in (gradients, iterates))
        # Without an intercept its slope is left out of the gradient, but it counts in the loss.
        rise = np.einsum("ikj,ikj->i", u, g) + u.reshape(len(u), -1) @ self.slope.ravel()
        if not problem.model.fit_intercept:
            rise = rise + 2 * (u[..., -1] * (u @ self.mean)).sum(1)
        needed = problem.stopping.at_tol or self.config.record_path or held_out is not None
        theta = _unpacked(u + self.origin if needed else u)
        gradient = _unpacked(g) if problem.stopping.at_tol else None
        mean = Evaluation(xp.maximum(self.level + rise / 2, 0), gradient)
        seen = snapshot_of(theta, mean, problem)._replace(gradient=None)
        if isinstance(held_out, QuadraticLoss):
            seen = seen._replace(held_out=held_out.value_and_grad(theta)[0])
        return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), seen)

    def _ends(self, seen: Snapshot, reference: Array) -> np.ndarray:
        """The steps that each run takes, if it is live."""
        stopping = self.problem.stopping
        if np.isnan(stopping.enough).any() and (seen.optimality <= stopping.tol).any():
            self.certify()
        stops = is_lost(seen, reference) | is_converged(seen, self.problem.stopping)
        return np.where(stops.any(0), stops.argmax(0) + 1, len(stops))
