"""The minimiser of a GLM's objective in mpmath, from the textbook's likelihoods."""

import mpmath as mp
import numpy as np

MEANS = {
    "logit": lambda eta: (1 / (1 + mp.exp(-eta)), 1 / (1 + mp.exp(eta))),
    "probit": lambda eta: (mp.ncdf(eta), mp.ncdf(-eta)),
    "cloglog": lambda eta: (-mp.expm1(-(t := mp.exp(min(eta, 60)))), mp.exp(-t)),
    "log": lambda eta: (mp.exp(eta), -mp.expm1(eta)),
    "identity": lambda eta: (eta, 1 - eta),
    "inverse": lambda eta: (1 / eta, None),
}
#: Minus the log-likelihood, with theta 2 and a power of 1.5.
LOSSES = {
    "binomial": lambda mean, rest, y: -mp.log(mean if y else rest),
    "poisson": lambda mean, _, y: mean - y * mp.log(mean),
    "negative_binomial": lambda mean, _, y: (y + 2) * mp.log(mean + 2) - y * mp.log(mean),
    "gamma": lambda mean, _, y: y / mean + mp.log(mean),
    "tweedie": lambda mean, _, y: 2 * mp.sqrt(mean) + 2 * y / mp.sqrt(mean),
    "gaussian": lambda mean, _, y: (mean - y) ** 2 / 2,
}


def slopes(family, link, eta, y):
    """Two derivatives of half the deviance, by differences at 90 digits."""
    eta, h = mp.mpf(eta), mp.mpf(10) ** -25
    a, b, c = (LOSSES[family](*MEANS[link](eta + k * h), mp.mpf(y)) for k in (-1, 0, 1))
    return (c - a) / (2 * h), (a - 2 * b + c) / h**2


@mp.workdps(90)
def minimiser(fit, X, y, steps=8):
    """The intercept and coefficients that Newton's steps reach from the fit's, or else NaN.

    The lasso's zeros stay, and must be optimal.
    """
    A, n = mp.matrix(np.c_[np.ones(len(y)), X].astype(float).tolist()), len(y)
    theta = mp.matrix([float(fit.intercept), *map(float, fit.coef)])
    l1, l2 = (float(fit.lam) * float(share) for share in (fit.l1_ratio, 1 - fit.l1_ratio))
    active = [j for j in range(A.cols) if j == 0 or theta[j] or not l1]
    signs = [0, *np.sign(fit.coef).tolist()]
    for _ in range(steps):
        rows = [
            slopes(fit.family, fit.link, e, float(t)) for e, t in zip(A * theta, y, strict=True)
        ]
        gradient = A.T * mp.matrix([first for first, _ in rows]) / n
        hessian = mp.matrix(
            [
                [
                    mp.fsum(A[i, j] * A[i, k] * rows[i][1] for i in range(n)) / n
                    + l2 * (j == k > 0)
                    for k in active
                ]
                for j in active
            ]
        )
        side = [gradient[j] + l1 * signs[j] + l2 * theta[j] * (j > 0) for j in active]
        step = mp.lu_solve(hessian, side)
        for j, change in zip(active, step, strict=True):
            theta[j] -= change
        if all(abs(c) <= 1e-12 * abs(theta[j]) for j, c in zip(active, step, strict=True)):
            kept = all(theta[j] * signs[j] >= 0 for j in active) or not l1
            if kept and all(abs(gradient[j]) <= l1 for j in range(A.cols) if j not in active):
                return np.array(theta.tolist(), float).ravel()
    return np.full(A.cols, np.nan)
