"""The 0.9 quantile and a Huber fit against statsmodels. Every side gives standard errors too."""

import numpy as np
import statsmodels.api as sm
from harness import measure, regression, report

import gramian as gm

if __name__ == "__main__":
    X, y = regression(20_000, 20)
    A = sm.add_constant(X)

    def params(fit):
        return np.r_[fit.intercept, fit.coef]

    def pinball(coef):
        residual = y - A @ coef
        return np.mean(residual * (0.9 - (residual < 0)))

    def imbalance(coef):
        residual = y - A @ coef
        scale = sm.robust.mad(residual, center=0)
        return abs(np.clip(residual / scale, -1.345, 1.345) @ A).max() / len(y)

    sides = {
        "gm.quantile": measure(lambda: params(gm.quantile(X, y, 0.9))),
        "statsmodels QuantReg": measure(lambda: sm.QuantReg(y, A).fit(0.9).params),
    }
    fit = gm.quantile(X, y, 0.9)
    least = fit.loss / (1 + fit.gap)
    report("0.9 quantile, 20,000 x 20", sides, lambda c: pinball(c) / least - 1, "excess loss")

    sides = {
        "gm.huber": measure(lambda: params(gm.huber(X, y))),
        "statsmodels RLM": measure(lambda: sm.RLM(y, A).fit().params),
    }
    report("Huber, 20,000 x 20", sides, imbalance, "largest score")
