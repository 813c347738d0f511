"""The data of the lasso benchmarks, and a duality gap that trusts no solver."""

import numpy as np


def sparse_regression(
    n: int, p: int, rho: float = 0.5, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours correlated at ``rho``, 30 true features, and noise a third of the signal."""
    from harness import correlate  # it needs JAX, which adelie's environment lacks

    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    correlate(X, rho)
    signal = X[:, rng.choice(p, 30, replace=False)] @ rng.standard_normal(30)
    return X, signal + signal.std() / 3 * rng.standard_normal(n)


def grid(X: np.ndarray, y: np.ndarray, smallest: float) -> np.ndarray:
    """100 penalties, from the largest useful one down to the fraction ``smallest`` of it."""
    return np.abs((y - y.mean()) @ X).max() / len(y) * np.geomspace(1, smallest, 100)


def duality_gaps(X: np.ndarray, y: np.ndarray, lams: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """The lasso's gap over the null objective, for each row of ``coef`` (L, p)."""
    X, y = X - X.mean(0), y - y.mean()
    residual = y - coef @ X.T
    primal = (residual**2).mean(1) + 2 * lams * np.abs(coef).sum(1)
    shrink = np.minimum(1, len(y) * lams / np.abs(residual @ X).max(1))
    dual = y.var() - ((y - shrink[:, None] * residual) ** 2).mean(1)
    return (primal - dual) / y.var()
