"""A user's program, for a type checker. It must report the lines marked wrong, and no other."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
import optax

import gramian as gm


def correct_numpy(X: npt.NDArray[np.float64], y: npt.NDArray[np.float64]) -> float:
    fit = gm.ols(X, y, method="qr")
    coef: npt.NDArray[np.float64] = fit.coef
    residual: npt.NDArray[np.float64] = y - gm.predict(fit, X)
    status: gm.Status = fit.status
    if fit.status == gm.Status.OK and fit.status.name == status.name:
        print(X @ fit.coef + fit.intercept, round(fit.intercept, 3), coef.round(2), residual.T)
    cv = gm.cross_validate(X, y, np.geomspace(1, 0.1, 5), [0.5, 1], epochs=np.int64(3), scale=True)
    sweep = gm.sweep(X, y, [0.1, 0.2], 10, optimizer=optax.adam, seed=[0, 1])
    print(sweep[sweep.best].history[-1], (sweep.status == gm.Status.OK).all(), cv.mean.min())
    print(gm.ridge(gm.moments(X, y), 0.1).df, gm.polyfit(X, y, 2).degree, gm.path(X, y).lams[0])
    print(gm.infer(fit, X, y, cov_type="HC3").stderr / 2, gm.cross_validate(X, y, degrees=range(3)))
    return math.sqrt(gm.mse(gm.Params([1.0, 2.0], 0), X, y))


def correct_jax(X: jax.Array, y: jax.Array, lam: jax.Array) -> jax.Array:
    params = gm.Params(jnp.zeros(3), jnp.zeros(()))._replace(intercept=1.0)
    optimizer = optax.sgd(0.1)
    params, _ = gm.step(params, optimizer.init(params), X, y, optimizer)
    coef, intercept = params
    slope: jax.Array = gm.lasso(X, y, lam).coef.at[0].set(0) + gm.descend(X, y, lam, 5).coef
    return jnp.where(gm.ridge(X, y, lam).status == gm.Status.OK, slope + 2 * coef, intercept)


def mistakes(X: npt.NDArray[np.float64], y: npt.NDArray[np.float64]) -> None:
    gm.ols(X, y, method="nromal")  # wrong
    gm.descend(X, y, epochs="ten")  # wrong
    gm.sweep(X, y, [0.1], bach_size=8)  # wrong
    gm.cross_validate(X, y, epoch=3)  # wrong
    gm.cross_validate(X, y, epochs="ten")  # wrong
    gm.lasso(X, y, "small")  # wrong
    print(gm.ols(X, y).status.nmae)  # wrong
    print(gm.ols(X, y).coef.shpae)  # wrong
    print(gm.ridge(X, y, 0.1).coeff)  # wrong
