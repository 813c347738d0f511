"""Estimators with scikit-learn's interface, parameter names and meaning of ``alpha``.

They need the ``sklearn`` extra. After ``fit`` each has ``coef_`` and ``intercept_`` in
scikit-learn's shapes, and gramian's own result, with its status, as ``result_``. ``copy_X``,
``n_jobs`` and, but for descent, ``random_state`` are accepted and have no effect: X is never
changed, and the solvers are deterministic.
"""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "gramian.sklearn needs scikit-learn: pip install 'gramian[sklearn]'"
    ) from error

from gramian._io.pickles import keep_moved_names
from gramian.sklearn._descent import DescentRegressor
from gramian.sklearn._glm import LogisticRegression, LogisticRegressionCV, PoissonRegressor
from gramian.sklearn._linear import BayesianRidge, ElasticNet, Lasso, LinearRegression, Ridge
from gramian.sklearn._ridge_cv import RidgeCV
from gramian.sklearn._validated import ElasticNetCV, LassoCV

__all__ = [
    "BayesianRidge",
    "DescentRegressor",
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
]

keep_moved_names(globals())
