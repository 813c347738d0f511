"""Logistic regression and its lasso path, beside scikit-learn, glum and skglm.

Arguments: "fit" or "path" for that one alone.
"""

import sys
import warnings

import numpy as np
from glum import GeneralizedLinearRegressor
from harness import correlate, measure, report
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import gramian as gm

GRADIENT = 1e-8


def classes(n, p, true, rho=0.0):
    rng = np.random.default_rng(0)
    X, coef = rng.standard_normal((n, p)), np.zeros(p)
    correlate(X, rho)
    coef[rng.choice(p, true, replace=False)] = 2 * rng.standard_normal(true) / true**0.5
    return X, (rng.random(n) < expit(X @ coef - 0.5)).astype(float)


def violation(X, y, lams, coef, intercept):
    """The largest breach of the optimality conditions of the mean log-loss + lam · ‖w‖₁."""
    coef, lams = np.atleast_2d(coef), np.reshape(lams, (-1, 1))
    residual = expit(coef @ X.T + np.reshape(intercept, (-1, 1))) - y
    slope = residual @ X / len(y)
    breach = np.where(coef == 0, np.abs(slope) - lams, np.abs(slope + lams * np.sign(coef)))
    return max(breach.max(), np.abs(residual.mean(1)).max())


def fitted(model, X, y):
    model.fit(X, y)
    return model.coef_, model.intercept_


def one_fit():
    X, y = classes(500_000, 50, 50)
    sides = {"gm.glm": measure(lambda: gm.glm(X, y).params)}
    for solver in ("lbfgs", "newton-cholesky", "newton-cg"):
        model = LogisticRegression(C=np.inf, solver=solver, tol=GRADIENT, max_iter=1000)
        sides[f"scikit-learn, {solver}"] = measure(lambda model=model: fitted(model, X, y), 2)
    model = GeneralizedLinearRegressor(alpha=0, family="binomial", gradient_tol=GRADIENT)
    sides["glum"] = measure(lambda: fitted(model, X, y), 2)
    report("Logistic: 500,000 x 50", sides, lambda fit: violation(X, y, 0, *fit), "gradient")


def lasso_path():
    sys.modules["coverage"] = None  # numba would take our coverage.py for the package of that name
    import skglm

    X, y = classes(20_000, 200, 30, 0.5)
    lams = np.abs((y - y.mean()) @ X).max() / len(y) * np.geomspace(1, 1e-3, 100)

    def by_glum():
        options = {"alpha": list(lams), "alpha_search": True, "l1_ratio": 1, "gradient_tol": 1e-5}
        model = GeneralizedLinearRegressor(family="binomial", **options).fit(X, y)
        return model.coef_path_, model.intercept_path_

    def by_skglm():
        model = skglm.SparseLogisticRegression(tol=1e-5, warm_start=True)
        columns = np.asfortranarray(X)
        fits = [np.append(*fitted(model.set_params(alpha=lam), columns, y)) for lam in lams]
        return np.array(fits)[:, :-1], np.array(fits)[:, -1]

    sides = {
        "gm.path": measure(lambda: gm.path(X, y, lams, family="binomial", tol=1e-11).params),
        "glum": measure(by_glum),
        "skglm": measure(by_skglm),
    }
    title = "Logistic lasso path: 20,000 x 200, correlation 0.5, 100 penalties"
    report(title, sides, lambda fits: violation(X, y, lams, *fits), "largest violation")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn|glum|skglm")
    if "path" not in sys.argv:
        one_fit()
    if "fit" not in sys.argv:
        lasso_path()
