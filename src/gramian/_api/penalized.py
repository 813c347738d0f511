"""Ridge, the lasso, the elastic net and their paths."""

from typing import Literal

from gramian._core.family import FamilyName
from gramian._core.link import LinkName
from gramian._data.checks import choice, numbers
from gramian._data.parse import shifted
from gramian._models.entry import entry_point
from gramian._models.glm.fit import path_of
from gramian._models.glm.options import FamilyOptions, glm_spec, parse_glm_rows
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._models.penalized import penalized_fit, penalized_path
from gramian._results.penalized import Path, PenalizedFit


@entry_point
def ridge(
    X: Data,
    y: Data = None,
    lam: Numbers | Labelled | None = None,
    *,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    method: Literal["auto", "normal"] = "auto",
    bounds: Interval | None = None,
) -> PenalizedFit:
    """The minimiser of MSE + lam · ‖w‖², in closed form. The options are those of ``elastic_net``.

    scikit-learn's ``Ridge`` has ``alpha = n · lam``. For many penalties at the cost of one, use
    ``path`` with ``l1_ratio=0``.

    ``method="normal"`` is one ``jnp.linalg.solve`` on the moments, which is the quickest to compile
    and to run inside ``jit``. Where that loses digits its status is ``ILL_CONDITIONED``; ``"auto"``
    refines, or turns to a QR factor.

    >>> fit = gm.ridge([0, 1, 2, 3], [1, 3, 2, 6], 1.25)
    >>> print(fit.coef, round(fit.intercept, 9), round(fit.df, 9))
    [0.7] 1.95 0.5
    """
    y, lam = shifted(X, y, lam)
    options = FitOptions(fit_intercept, standardize, penalty_factor, bounds=bounds)
    normal = choice("method", method, ["auto", "normal"]) == "normal"
    return penalized_fit(parse_training(X, y, weights, fit_intercept), lam, 0.0, options, normal)


@entry_point
def lasso(
    X: Data,
    y: Data = None,
    lam: Numbers | Labelled | None = None,
    *,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    tol: Number = TOL,
    max_iter: Integer = MAX_ITER,
    bounds: Interval | None = None,
) -> PenalizedFit:
    """The minimiser of MSE + 2 · lam · ‖w‖₁, with exact zeros. See ``elastic_net`` for the options.

    ``lam`` is the ``alpha`` of scikit-learn's ``Lasso``.

    >>> gm.lasso([[0, 1], [1, 0], [2, 1], [3, 0]], [1, 3, 2, 6], 0.75).coef
    array([0.8, 0. ])
    """
    y, lam = shifted(X, y, lam)
    options = FitOptions(fit_intercept, standardize, penalty_factor, tol, max_iter, bounds)
    return penalized_fit(parse_training(X, y, weights, fit_intercept), lam, 1.0, options)


@entry_point
def elastic_net(
    X: Data,
    y: Data = None,
    lam: Numbers | Labelled | None = None,
    l1_ratio: Number | None = None,
    *,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    tol: Number = TOL,
    max_iter: Integer = MAX_ITER,
    bounds: Interval | None = None,
) -> PenalizedFit:
    """The minimiser of MSE + lam · Σⱼ fⱼ (2 · l1_ratio · |sⱼwⱼ| + (1 − l1_ratio) · (sⱼwⱼ)²).

    ``X`` is (n, p), or moments, a QR factor or batches in place of ``X, y``. Each response of a
    ``y`` (n, k) is fitted on its own. Derivatives come from the optimality condition.

    - ``lam``: a number, or one for each response, in order or by name.
    - ``standardize``: sⱼ is column j's standard deviation, and not 1. ``coef`` is still in the
      units of X.
    - ``penalty_factor``: f, (p,), used as given. Zero leaves a feature free.
    - ``bounds``: ``(lower, upper)`` on the coefficients, in the units of X. Each side is a number,
      None, or one of those for each feature. The intercept is never bounded.
    - ``tol``: stop when the duality gap is at most this fraction of the null objective.
    - ``max_iter``: the most rounds for a penalty, each a run of proximal steps or a Newton step.

    >>> gm.elastic_net([0, 1, 2, 3], [1, 3, 2, 6], 1.5, 0.5).coef
    array([0.5])
    """
    y, lam, l1_ratio = shifted(X, y, lam, l1_ratio)
    options = FitOptions(fit_intercept, standardize, penalty_factor, tol, max_iter, bounds)
    return penalized_fit(parse_training(X, y, weights, fit_intercept), lam, l1_ratio, options)


@entry_point
def path(
    X: Data,
    y: Data = None,
    lams: Numbers | None = None,
    l1_ratio: Number = 1.0,
    *,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    tol: Number = TOL,
    max_iter: Integer = MAX_ITER,
    bounds: Interval | None = None,
    family: FamilyName = "gaussian",
    offset: Data = None,
    power: Number = 1.5,
    theta: Number | None = None,
    link: LinkName | None = None,
) -> Path:
    """``elastic_net`` at each of ``lams`` (L,), in the order given. Check ``status`` for each.

    Without ``lams`` it takes 100, falling from the smallest that keeps every penalised feature at
    zero to 1e-3 of that, or 1e-2 where there are no more rows than features. With ``l1_ratio=0``
    one factorisation serves all, and they run from almost no fit to almost no penalty. With a
    ``family``, a ``link`` or an ``offset`` the fits are those of ``glm``.

    >>> path = gm.path([0, 1, 2, 3], [1, 3, 2, 6])
    >>> print(path.lams[0], path.coef[0], path.coef[-1])
    1.75 [0.] [1.3986]
    """
    if y is not None and lams is not None and shifted(X, y, None)[0] is None:
        y, lams, l1_ratio = shifted(X, y, lams, None)  # path(m, lams, l1_ratio)
    y, lams = shifted(X, y, lams)
    if linked := FamilyOptions(family, power, theta, link).unless_plain(offset):
        data = parse_glm_rows(X, y, weights, offset, linked, fit_intercept)
    else:
        data = parse_training(X, y, weights, fit_intercept)
    lams = None if lams is None else numbers("lams", lams, ndim=1, at_least=0)
    if lams is not None and len(lams) == 0:
        raise ValueError("lams is empty: give at least one penalty")
    options = FitOptions(fit_intercept, standardize, penalty_factor, tol, max_iter, bounds)
    if linked:
        return path_of(data, glm_spec(data, linked, lams, l1_ratio, options))
    return penalized_path(data, lams, l1_ratio, options)
