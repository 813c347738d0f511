"""What variance reduction and preconditioning do between epochs.

An epoch opens with a snapshot, a new sketch if that is due, and under an L1 term or bounds a
proximal step. At the automatic rate, one that went uphill is taken back when it closes.
"""

import functools
from typing import NamedTuple

import jax
import optax
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.penalty import Penalty
from gramian._core.rows import Rows
from gramian._solvers.descent.models import LinearModel, Model
from gramian._solvers.descent.objective import Objective, QuadraticLoss
from gramian._solvers.descent.optimizer import (
    Hyperparameters,
    Steering,
    TrainState,
    first_states,
    is_scored_elsewhere,
)
from gramian._solvers.descent.preconditioner import (
    SketchedInverse,
    flat_penalty,
    preconditioner_of,
    proximal_step,
)
from gramian._solvers.descent.problem import Config, DescentProblem, Period
from gramian._solvers.descent.sketch import (
    Sketch,
    displacement,
    flat,
    flat_gradient,
    is_joint,
    probes_of,
    row_curvature,
    sketch_at,
    sketch_shape,
    unflat,
)
from gramian._solvers.descent.state import (
    WORSE,
    Guide,
    RunState,
    Sketching,
    Snapshot,
    choose,
    is_live,
)


def first_probes(data: Objective, model: LinearModel, rank: int) -> Array:
    """Those that every sketch of every run takes."""
    return probes_of(*backend.stop_gradient((_curved(data), model)), rank)


def _curved(data: Objective) -> Rows | Array:
    return data.hessian() if isinstance(data, QuadraticLoss) else data


def with_guide(states: RunState, problem: DescentProblem, config: Config) -> RunState:
    """With the first, whose sketch is yet to be taken."""
    if (guidance := config.guidance) is None:
        return states
    one, model, sketching = xp.ones_like(problem.hyper.rate), problem.model, None
    if guidance.rank and isinstance(model, LinearModel):
        (blocks, size), rank = sketch_shape(model), guidance.rank
        faces = len(model.y_spread) if guidance.kinked and not is_joint(model) else blocks

        def blank(*shape: int) -> Array:
            return xp.ones((len(one), *shape), one.dtype)

        wide, peak = blank(blocks, size), blank(faces, size) if guidance.kinked else None
        sketching = Sketching(
            states.last.theta,
            states.last.objective,
            one < 0,
            Sketch(blank(blocks, rank, size), wide, wide, blank(blocks)),
            SketchedInverse(blank(faces, size), blank(faces, rank, size), blank(faces, rank), peak),
        )
    return states._replace(guide=Guide(states.last, one > 0, one, one, sketching))


def opened(
    states: RunState,
    period: Period,
    data: Objective,
    rows: Rows | None,
    problem: DescentProblem,
    config: Config,
) -> tuple[RunState, DescentProblem]:
    """The runs as they begin the period, and the problem with what steers their steps.

    ``rows`` are those of the batches, if there are any.
    """
    if (guide := states.guide) is None or (guidance := config.guidance) is None:
        return states, problem
    live, hyper = is_live(states, problem.stopping) & (period.length > 0), problem.hyper
    train, last, due, later = states.train, states.last, guide.due & live, guide.due & ~live
    own = last.gradient if last.onward is None else last.onward
    late = (last.optimality > guide.anchor.optimality / 2) & (
        states.epoch & (states.epoch - 1) == 0
    )
    anchor = choose(due, last._replace(theta=train.theta, gradient=own), guide.anchor)
    guide, theta = guide._replace(anchor=anchor, due=due), train.theta
    corrected = guidance.variance_reduction and rows is not None
    passes = due * (corrected | (_kinked(hyper) & (guidance.kinked and rows is not None)))
    if guide.sketching is not None:
        renew = functools.partial(_renewed, _curved(data), rows, problem, config)

        def of_run(each: tuple[Array, _GuidedRun]) -> tuple[Guide, Params, Array]:
            needed, run = each
            kept = run.guide, run.theta, xp.int32(0)
            return backend.cond(needed, lambda: renew(run), lambda: kept)

        rates = hyper.rate * period.multipliers[hyper.schedule, 0]
        runs = (
            due | (live & ~guide.sketching.taken),
            _GuidedRun(guide, theta, hyper, late, rates),
        )
        guide, theta, more = backend.map(of_run, runs)
        passes = passes + more
    reads = xp.asarray(train.reads) + passes * config.steps_per_epoch(problem.model.n_rows)
    steering = Steering(
        theta=anchor.theta if corrected else None,
        gradient=anchor.gradient if corrected else None,
        scale=guide.damping * guide.scale,
        preconditioner=None if guide.sketching is None else guide.sketching.inverse,
    )
    states = states._replace(
        train=train._replace(theta=theta, reads=reads), guide=guide._replace(due=later)
    )
    return states, problem._replace(hyper=hyper._replace(steering=steering))


def _kinked(hyper: Hyperparameters) -> Array:
    """Whether each run has an L1 term or bounds."""
    if hyper.penalty is None:
        return xp.zeros_like(hyper.rate, bool)
    return (hyper.penalty.l1 > 0).any((-2, -1)) | (hyper.penalty.bounds is not None)


class _GuidedRun(NamedTuple):
    guide: Guide
    theta: Params
    hyper: Hyperparameters
    #: Whether it is slow, and its epochs have doubled.
    late: Array
    #: With its schedule's multiplier.
    rate: Array


def _renewed(
    curved: Rows | Array,
    rows: Rows | None,
    problem: DescentProblem,
    config: Config,
    run: _GuidedRun,
) -> tuple[Guide, Params, Array]:
    """With its preconditioner; its θ after any proximal step; and the passes that those took."""
    (guide, theta, hyper, late, rate), model, guidance = run, problem.model, config.guidance
    old, anchor, kinked, probes = (
        guide.sketching,
        guide.anchor,
        _kinked(hyper),
        xp.asarray(problem.probes),
    )
    assert isinstance(model, LinearModel)
    assert guidance is not None
    assert old is not None
    curved, rows, fixed = backend.stop_gradient((curved, rows, model))

    stale = guide.due & _is_stale(old.objective, anchor.objective, late, model, guidance.rank)
    at, objective = backend.stop_gradient(choose(stale, (anchor.theta, anchor.objective), old[:2]))
    fresh = stale | ~old.taken
    sketch = backend.cond(
        fresh, lambda: sketch_at(curved, at, probes, fixed, kinked), lambda: old.sketch
    )
    penalty = flat_penalty(hyper.penalty, model, len(old.inverse.root))
    if guidance.kinked:
        x, steps = flat(anchor.theta, model), config.steps_per_epoch(model.n_rows)
        # As far as the epoch's steps would go in all, within what the sketch makes safe.
        safe = guide.damping / sketch.excess.max()
        t = safe if guidance.automatic else xp.clip(rate * steps, 1e-12, safe).astype(x.dtype)
        new, inverse = proximal_step(x, flat_gradient(anchor.gradient, model), t, penalty, sketch)
        intercept = anchor.theta.intercept + displacement(new - x, model).intercept
        theta = choose(guide.due & kinked, Params(unflat(new, model).coef, intercept), theta)
        fresh = fresh | ((inverse.root > 0) != (old.inverse.root > 0)).any()
    else:
        l2 = backend.stop_gradient(penalty.l2)
        inverse = backend.cond(fresh, lambda: preconditioner_of(sketch, l2), lambda: old.inverse)

    # A run that is continued has counted the passes for its probes and its first sketch.
    first, passes = guide.due & (anchor.reads == 0), xp.int32(0)
    if isinstance(curved, Rows):
        passes = passes + (stale | first) + (first & (guidance.rank < probes.shape[1]))
    if guidance.automatic and config.optimizer.factory is not optax.lbfgs:
        given = rows, at, inverse, sketch, backend.stop_gradient(penalty), fixed, config
        scale = backend.cond(fresh, lambda: _safe_rate(*given), lambda: run.guide.scale)
        guide, passes = (
            guide._replace(scale=scale),
            passes + (guide.due & fresh & (rows is not None)),
        )
    sketching = Sketching(at, objective, xp.asarray(True), sketch, inverse)
    return guide._replace(sketching=sketching), theta, passes


def _is_stale(then: Array, now: Array, late: Array, model: LinearModel, rank: int) -> Array:
    """A sketch that is dear serves until the objective has moved, or the run is ``late``."""
    blocks, size = sketch_shape(model)
    cheap = model.n_rows + 32 * rank <= limits.CHEAP_SKETCH // (blocks * size * rank)
    return ((xp.abs(then - now) > 0.1 * now) | cheap | late) & (not model.quadratic)


def _safe_rate(
    rows: Rows | None,
    theta: Params,
    inverse: SketchedInverse,
    sketch: Sketch,
    penalty: Penalty,
    model: LinearModel,
    config: Config,
) -> Array:
    """From the curvature that is left after preconditioning, of all rows and of single ones."""
    whole = sketch.excess.max()
    if rows is None:
        return 1 / whole
    row = row_curvature(rows, theta, *inverse.parts(), model)
    n, (rank, size) = model.n_rows.astype(whole.dtype), sketch.factor.shape[1:]
    batch = xp.minimum(n, config.batch_size or 1)
    lone = (n - batch) / (batch * xp.maximum(n - 1, 1))
    # The sharpest row keeps the steps stable, and the mean holds their noise below their gain.
    rate = 1 / (whole + lone * (row.most + row.total / n).max())
    # Steps that add up to more than this over the least curvature gain nothing, and add noise.
    least = (row.true / nonzero(row.taken)).min()
    if rank < size:
        known = model.min_curvature * row.true.min() / (2 * n) * (not is_joint(model))
        l2, level = (unflat(part, model).coef for part in (penalty.l2, sketch.level))
        least = xp.minimum(least, ((known + 2 * l2) / (level + 2 * l2)).min(initial=1))
    enough = xp.log(6 + 2 * least * n * n / nonzero(row.total.max())) / 2 * batch / n
    return rate / xp.maximum(1, rate * least / enough)


def closed(
    states: RunState,
    train: TrainState,
    reached: Snapshot,
    period: Period,
    problem: DescentProblem,
    config: Config,
) -> tuple[RunState, TrainState, Snapshot]:
    """What ``settle`` is to take from the period."""
    if (guide := states.guide) is None or (guidance := config.guidance) is None:
        return states, train, reached
    steps = config.steps_per_epoch(problem.model.n_rows)
    ends = is_live(states, problem.stopping) & (states.offset + period.length >= steps)
    guide = guide._replace(due=guide.due | ends)
    exact = guidance.variance_reduction or config.batch_size is None
    if not (guidance.automatic and exact) or is_scored_elsewhere(train):
        return states._replace(guide=guide), train, reached

    seen = backend.stop_gradient((guide.anchor, reached, problem.hyper.penalty, problem.model))
    uphill = _is_uphill(*seen) & (period.length > 0)
    far = ~(reached.objective <= WORSE * states.reference)
    factor = xp.where(uphill, xp.where(far, 1 / 8, 1 / 2), 2**0.5).astype(guide.damping.dtype)
    damping = xp.clip(guide.damping * xp.where(ends, factor, 1), 2.0**-40, 1)
    again = first_states(guide.anchor.theta, problem.hyper, config.optimizer)
    again = jax.device_get(again) if backend.host else again
    return (
        states._replace(guide=guide._replace(damping=damping)),
        choose(uphill & ends, again._replace(reads=train.reads), train),
        choose(uphill, guide.anchor._replace(reads=reached.reads), reached),
    )


def _is_uphill(old: Snapshot, new: Snapshot, penalty: Penalty | None, model: Model) -> Array:
    """Rounding may hide a small change in the objective, which the two gradients still show."""
    mean = jax.tree.map(
        lambda a, b, u, v: ((a + b) / 2 * (v - u)).reshape(len(a), -1).sum(1),
        *(old.gradient, new.gradient, old.theta, new.theta),
    )
    rise = sum(jax.tree.leaves(mean))
    if penalty is not None:
        u, v = old.theta.coef, new.theta.coef
        terms = 2 * penalty.l1 * (xp.abs(v) - xp.abs(u)) + penalty.l2 * (v - u) * (v + u)
        rise = rise + terms.sum((1, 2))
    change, eps = new.objective - old.objective, xp.finfo(old.objective.dtype).eps
    hidden = xp.abs(change) <= xp.sqrt(eps) * xp.maximum(old.objective, model.null_loss)
    return xp.where(hidden, (rise > 0) & (new.optimality > old.optimality), ~(change <= 0))
