"""A GPU rounds float32 products to three digits unless each one asks for full precision."""

import inspect

import jax
import jax.numpy as jnp
import optax
import pytest
from support import problem, product_precisions

import gramian as gm

X, y = map(jnp.asarray, problem())
PARAMS = gm.Params(jnp.ones(4), jnp.zeros(()))
DESCENT = {"epochs": 2, "lam": 0.1, "l1_ratio": 0.5}
SGD = optax.sgd(0.1)

CALLS = {
    "predict": lambda X, y: gm.predict(PARAMS, X),
    "mse": lambda X, y: gm.mse(PARAMS, X, y),
    "mse_grad": lambda X, y: gm.mse_grad(PARAMS, X, y),
    "objective": lambda X, y: gm.objective(PARAMS, X, y, loss="huber", lam=0.1),
    "gradient": lambda X, y: gm.gradient(PARAMS, X, y, loss="huber", lam=0.1),
    "step": lambda X, y: gm.step(PARAMS, SGD.init(PARAMS), X, y, SGD),
    "gaussian_nll": lambda X, y: gm.gaussian_nll(PARAMS, X, y),
    "moments merge": lambda X, y: gm.merge(*[gm.moments(X, y)] * 2),
    "qr_factor": lambda X, y: gm.moments(gm.merge(*[gm.qr_factor(X, y)] * 2)),
    "ols infer predictive": lambda X, y: gm.predictive(
        gm.infer(gm.ols(X, y), X, y, cov_type="HC3"), X
    ),
    "wald": lambda X, y: gm.wald(gm.infer(gm.ols(X, y), X, y), jnp.eye(5)[1:3]),
    "vif": lambda X, y: gm.vif(X),
    "score": lambda X, y: gm.score(PARAMS, X, y),
    "forecast": lambda X, y: gm.forecast(X, y, [0.1], epochs=2, batch_size=8),
    "influence": lambda X, y: gm.influence(gm.ols(X, y, method="normal"), X, y),
    "polyfit": lambda X, y: gm.predict(gm.polyfit(X[:, :1], y, 4), X[:, :1]),
    "ridge": lambda X, y: gm.ridge(X, y, 0.1),
    "lasso elastic_net": lambda X, y: (gm.lasso(X, y, 0.1), gm.elastic_net(X, y, 0.1, 0.5)),
    "glm": lambda X, y: gm.glm(X, jnp.abs(y), "poisson", lam=0.1),
    "quantile huber": lambda X, y: (gm.quantile(X, y, 0.7), gm.huber(X, y)),
    "path": lambda X, y: gm.path(X, y),
    "bayes update sample": lambda X, y: gm.sample(gm.update(gm.bayes(X, y), X, y), 2),
    "map_estimate log_posterior": lambda X, y: gm.log_posterior(
        gm.map_estimate(X, y, noise_std=1, prior_scale=1), X, y, noise_std=1, prior_scale=1
    ),
    "descend": lambda X, y: gm.descend(X, y, **DESCENT),
    "sweep": lambda X, y: gm.sweep(X, y, [0.1], batch_size=8, loss="huber", **DESCENT),
    "cross_validate": lambda X, y: (
        gm.cross_validate(X, y, [1, 0.1], folds=3),
        gm.cross_validate(X, y, [1, 0.1], 0, folds="loo"),
    ),
    "learning_curve": lambda X, y: gm.learning_curve(X, y, [1, 2], lam=0.1, folds=3),
    "bias_variance": lambda X, y: gm.bias_variance(X, y, [1, 0.1], 0, resamples=4),
}
WITHOUT_PRODUCTS = {"save", "load", "polynomial_features", "polynomial_names", "impute", "anova"}
WITHOUT_PRODUCTS |= {"train"}  # the products are the user's
WITHOUT_PRODUCTS |= {"design_schedule"}  # it minimises the forecast, and cannot be traced
WITHOUT_PRODUCTS |= {"compare", "conformal"}  # the products are those of the models


def test_every_entry_point_is_covered():
    functions = {name for name in gm.__all__ if not inspect.isclass(getattr(gm, name))}
    assert functions == WITHOUT_PRODUCTS.union(*(names.split() for names in CALLS))


@pytest.mark.parametrize("names", CALLS)
def test_every_product_is_at_full_precision(names):
    assert product_precisions(CALLS[names], X, y) == {"HIGHEST"}


@pytest.mark.heavy
@pytest.mark.slow
@pytest.mark.parametrize("names", CALLS)
@pytest.mark.parametrize("rows", [3, 60], ids=["wide", "tall"])
def test_and_so_is_every_product_of_a_gradient(names, rows):
    def total(X, y):
        leaves = map(jnp.asarray, jax.tree.leaves(CALLS[names](X, y)))
        return sum(leaf.sum() for leaf in leaves if leaf.dtype == X.dtype)

    assert product_precisions(jax.grad(total, (0, 1)), X[:rows], y[:rows]) == {"HIGHEST"}
