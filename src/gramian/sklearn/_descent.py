"""Descent as an estimator."""

import numpy as np
from sklearn.utils import check_random_state

from gramian._api.descent import descend
from gramian._data.checks import choice, integer
from gramian._results.fit import Fit
from gramian.sklearn._base import Matrix, Regressor, number

_LOSSES = {"squared_error": "squared", "huber": "huber"}


class DescentRegressor(Regressor):
    """``gm.descend``, with the objective and the parameter names of ``SGDRegressor``.

    - ``loss``: ``"squared_error"``, or ``"huber"`` with its bend at ``epsilon``.
    - ``penalty``: ``"l2"``, ``"l1"``, ``"elasticnet"`` with ``l1_ratio``, or None. lam = ``alpha``.
    - ``learning_rate``: ``"auto"``, from the data's curvature; ``"constant"``, at ``eta0``; or
      ``"invscaling"``, eta0 / t^power_t at update t. As in scikit-learn, the step is on half the
      squared error.
    - ``max_iter``: the most epochs. ``n_iter_`` is the number that ran.
    - ``batch_size``, ``scale``, ``shuffle`` and ``tol``: those of ``descend``. The default is the
      full batch, and ``batch_size=1`` is stochastic descent. At the automatic rate, batches are
      variance-reduced and preconditioned, and so reach the minimum.
    """

    _several_targets = False

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        shuffle: bool = True,
        epsilon: float = 0.1,
        random_state: object = 0,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.25,
        batch_size: int | None = None,
        scale: bool = True,
    ) -> None:
        self.loss, self.epsilon, self.fit_intercept = loss, epsilon, fit_intercept
        self.penalty, self.alpha, self.l1_ratio = penalty, alpha, l1_ratio
        self.max_iter, self.tol = max_iter, tol
        self.learning_rate, self.eta0, self.power_t = learning_rate, eta0, power_t
        self.batch_size, self.shuffle, self.random_state = batch_size, shuffle, random_state
        self.scale = scale

    def _fit(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> Fit:
        ratios = {"l2": 0.0, "l1": 1.0, "elasticnet": self.l1_ratio}
        penalty = "l2" if self.penalty is None else choice("penalty", self.penalty, list(ratios))
        rule = choice("learning_rate", self.learning_rate, ["auto", "constant", "invscaling"])
        power = number("power_t", self.power_t)
        fit = descend(
            X,
            y,
            "auto" if rule == "auto" else number("eta0", self.eta0, above=0) / 2,
            None if self.max_iter is None else integer("max_iter", self.max_iter, 1),
            batch_size=self.batch_size,
            schedule=(lambda updates: (updates + 1.0) ** -power) if rule == "invscaling" else None,
            lam=0.0 if self.penalty is None else number("alpha", self.alpha, at_least=0),
            l1_ratio=ratios[penalty],
            loss=_LOSSES[choice("loss", self.loss, list(_LOSSES))],
            delta=number("epsilon", self.epsilon, above=0),
            weights=weights,
            fit_intercept=self.fit_intercept,
            scale=self.scale,
            shuffle=self.shuffle,
            seed=check_random_state(self.random_state).randint(2**31 - 1),
            tol=self.tol,
        )
        self.n_iter_ = int(fit.epochs_run)
        return fit
