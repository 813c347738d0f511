"""Training and held-out error against the number of training rows."""

from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np

from gramian._api.penalized import MAX_ITER, TOL
from gramian._api.selection_grid import tiers_of
from gramian._boundary import checks
from gramian._boundary.candidates import open_candidates
from gramian._boundary.data import Data
from gramian._boundary.folds import MAX_FOLDS, Folds, check_refits, counting, open_folds
from gramian._boundary.open import open_data, shifted
from gramian._boundary.splits import open_splits
from gramian._boundary.threads import NARROW, one_blas_thread
from gramian._core.precision import kernel
from gramian._results.selection import LearningCurve
from gramian._selection.choice import pooled
from gramian._selection.family import Family
from gramian._selection.masked import MaskedSplits
from gramian._selection.splits import Cut, over
from gramian._selection.validate import Point, learn
from gramian._solvers.least_squares import features

__all__ = ["LearningCurve", "learning_curve"]


def learning_curve(
    X: Any,
    y: Any = None,
    sizes: Any = None,
    *,
    lam: Any = 0.0,
    l1_ratio: Any = 0.0,
    degree: int | None = None,
    folds: Any = 10,
    groups: Any = None,
    forward: bool = False,
    seed: int = 0,
    weights: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: Any = TOL,
    max_iter: int = MAX_ITER,
) -> LearningCurve:
    """The MSE of one model on its training rows and on held-out ones, as the former grow.

    The model is least squares; ridge with ``lam``; the elastic net with ``l1_ratio`` too; and
    polynomial with ``degree``. The folds and the other options are those of ``cross_validate``.
    The rows must be in memory.

    ``sizes`` (S,) are rising numbers of rows; by default ten, up to all that every fold leaves.
    Each training set holds the smaller ones. They are drawn by ``seed``, or with ``forward`` are
    the latest rows.

    >>> x = np.linspace(-2, 2, 60)
    >>> y = x**3 - x + np.random.default_rng(0).normal(0, 0.3, 60)
    >>> curve = gm.learning_curve(x, y, [6, 18, 54], degree=3)
    >>> print(curve.train[0] < curve.train[-1] < curve.mean[-1] < curve.mean[0])
    True
    """
    call = SimpleNamespace(**locals())
    y, sizes = shifted(X, y, sizes)
    with open_data(X, y, weights, lam, l1_ratio, penalty_factor, tol) as data:
        if (counts := counting(data)) is None:
            raise TypeError("learning_curve needs the rows in memory: pass a sample of them")
        call.lams = data.numbers("lam", lam, at_least=0)
        call.l1_ratio = data.numbers("l1_ratio", l1_ratio)
        call.degrees = None if degree is None else checks.integer("degree", degree, 1)
        plan = open_folds(data, folds, groups, forward, seed)
        check_refits(plan)
        candidates = open_candidates(data, call)
        width, basis, _, _, (family,) = next(tiers_of(data, candidates))

        # Each fold's training rows are cut into bands between the sizes, with its test rows last.
        order = np.flatnonzero(counts)
        order = order[::-1] if forward else np.random.default_rng(seed).permutation(order)
        assert plan.given is not None
        parts, in_part = plan.given[order], np.bincount(plan.given[order])
        most = in_part[0] if forward else len(order) - in_part.max()
        sizes = _sizes(sizes, int(most), width)
        last = np.full(len(sizes), len(sizes))
        cuts = Cut(last, np.arange(len(sizes)) + 1, last + 1)

        def bands(cut: Any) -> np.ndarray:
            ids, cut = np.full(len(counts), -1, np.int32), Cut(*cut)
            train = order[cut.trains(parts)][: sizes[-1]]
            ids[train] = np.searchsorted(sizes, np.arange(len(train)), side="right")
            ids[order[parts == cut.held]] = len(sizes)
            return ids

        def on_host(cut: Any) -> Point:
            banded = Folds(len(sizes) + 1, given=bands(cut))
            stable = candidates.unpenalised and basis is not None
            return learn(open_splits(data, banded, basis, cuts, stable=stable), family)

        if not data.host:
            rows, ids = features(data.rows, basis), over(True, bands, plan.cuts)
            return _curve(data, sizes, _traced(rows, ids, cuts, family))
        with one_blas_thread(min(width, len(counts)) <= NARROW):
            return _curve(data, sizes, over(True, on_host, plan.cuts))


@kernel()
def _traced(rows: Any, ids: Any, cuts: Cut, family: Family) -> Point:
    return over(False, lambda own: learn(MaskedSplits(rows=rows, ids=own, cuts=cuts), family), ids)


def _curve(data: Data, sizes: np.ndarray, points: Point) -> LearningCurve:
    xp: Any = np if data.host else jnp
    mean, stderr = pooled(xp, points.test, points.weight[:, 0])
    train, train_stderr = pooled(xp, points.train, points.weight[:, 0])
    curve = LearningCurve(
        sizes=xp.asarray(sizes),
        mean=mean,
        stderr=stderr,
        train=train,
        train_stderr=train_stderr,
        errors=points.test,
        status=points.status.max(0),
    )
    return data.deliver(curve)


def _sizes(given: Any, most: int, width: int) -> np.ndarray:
    if given is None:
        # Least squares is wild where the rows are about as many as the coefficients.
        first = max(min(2 * (width + 1), most // 2), 1)
        return np.unique(np.geomspace(first, most, 10).round().astype(int))
    if np.ndim(given) != 1 or len(given) == 0:
        raise ValueError("sizes must be a list of row counts, and not empty")
    if len(given) > MAX_FOLDS:
        raise ValueError(f"sizes has {len(given):,} values and the limit is {MAX_FOLDS:,}")
    sizes = np.array([checks.integer("each of sizes", size, at_least=1) for size in given])
    if (np.diff(sizes) <= 0).any():
        raise ValueError(f"sizes must rise, but they are {sizes.tolist()!r:.60}")
    if sizes[-1] > most:
        raise ValueError(
            f"sizes reach {sizes[-1]:,}, but one fold leaves only {most:,} rows to train on: "
            "lower them"
        )
    return sizes
