"""Models with no intercept, and models with nothing else."""

import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm

PAIRS = pd.DataFrame({"g": list("aabb"), "y": [9, 11, 19, 21]})
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": _rng.normal(size=36), "g": list("abc") * 12, "h": list("uuvv") * 9})
FRAME["y"] = 10 + 3 * FRAME.x + (FRAME.g == "b") + _rng.normal(size=36)
NAMES = ("x", "g[a]", "g[b]", "g[c]", "h[v]")
X = np.column_stack([FRAME.x, *(FRAME.g == level for level in "abc"), FRAME.h == "v"])


@pytest.mark.parametrize(
    "source",
    [
        lambda: (PAIRS, "y"),
        lambda: ([PAIRS[:2], PAIRS[2:]], "y"),
        lambda: (iter([PAIRS[::2], PAIRS[1::2]]), "y"),
        lambda: (dd.from_pandas(PAIRS, 2), "y"),
        lambda: (gm.moments(PAIRS, "y"),),
        lambda: (gm.merge(gm.qr_factor(PAIRS[2:], "y"), gm.qr_factor(PAIRS[:2], "y")),),
    ],
)
def test_no_level_is_forced_to_zero(source):
    fit = gm.ols(*source(), fit_intercept=False)
    assert fit.names == ("g[a]", "g[b]")
    for model in (fit, fit.params):
        assert_allclose(gm.predict(model, PAIRS[["g"]]), [10, 10, 20, 20])
        assert_allclose(gm.mse(model, *source()), 1)


@pytest.mark.parametrize(
    "fit",
    [
        lambda *data, **o: gm.ridge(*data, lam=0.1, **o),
        lambda *data, **o: gm.lasso(*data, lam=0.1, **o),
        lambda *data, **o: gm.path(*data, lams=[1, 0.1], **o),
        lambda *data, **o: gm.map_estimate(*data, noise_std=1, prior_scale=2, **o),
        gm.bayes,
    ],
)
def test_only_the_first_category_keeps_all_its_levels(fit):
    plain = fit(X, FRAME.y, fit_intercept=False)
    for data in ((FRAME, "y"), (gm.qr_factor(FRAME, "y"),)):
        named = fit(*data, fit_intercept=False)
        assert named.names == NAMES
        assert_allclose(named.coef, plain.coef, atol=1e-9)


@pytest.mark.parametrize(
    "judge",
    [
        lambda **o: gm.cross_validate(FRAME, "y", lams=0, **o).mean,
        lambda **o: gm.cross_validate(FRAME, "y", degrees=[1, 2], folds="loo", **o).mean,
        lambda **o: gm.learning_curve(FRAME, "y", [30], **o).mean,
        lambda **o: gm.predict(gm.polyfit(FRAME, "y", 3, **o), FRAME),
    ],
)
@pytest.mark.filterwarnings("ignore:The best degree")
def test_the_levels_stand_in_for_the_intercept(judge):
    assert_allclose(judge(fit_intercept=False), judge())


def test_bare_parameters_with_an_intercept_do_not_make_up_for_a_missing_column():
    with pytest.raises(ValueError, match="3 features but the model takes 4"):
        gm.predict(gm.ols(FRAME, "y").params, FRAME[["g", "h"]])


def test_a_polynomial_has_no_products_of_the_first_level():
    fit = gm.polyfit(FRAME[["g", "x", "y"]], "y", 2, fit_intercept=False)
    assert fit.names == ("g[a]", "g[b]", "g[c]", "x", "g[b]*x", "g[c]*x", "x^2")
    a, b, c, x = *X[:, 1:4].T, X[:, 0]
    assert_allclose(fit.coef, np.linalg.lstsq(np.c_[a, b, c, x, b * x, c * x, x**2], FRAME.y)[0])


NONE, Y = np.empty((4, 0)), np.array([1.0, 2, 3, 6])


@pytest.mark.parametrize(
    "source",
    [
        lambda: (NONE, Y),
        lambda: (jnp.asarray(NONE), jnp.asarray(Y)),
        lambda: (pd.DataFrame({"y": Y}), "y"),
        lambda: (pd.DataFrame({"g": "a", "y": Y}), "y"),
        lambda: ([pd.DataFrame({"y": Y[:1]}), pd.DataFrame({"y": Y[1:]})], "y"),
        lambda: (gm.moments(NONE, Y),),
        lambda: (gm.qr_factor(NONE, Y),),
    ],
)
def test_a_model_with_no_features_is_the_mean(source):
    fit = gm.ols(*source())
    assert (fit.intercept, fit.coef.shape, fit.status) == (3, (0,), gm.Status.OK)
    inference = gm.infer(fit, *source())
    assert_allclose(inference.intercept_stderr, Y.std(ddof=1) / 2, rtol=1e-6)
    assert inference.r2 == 0
    assert np.isnan(inference.fvalue)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: gm.ridge(NONE, Y, 1),
        lambda: gm.lasso(NONE, Y, 1),
        lambda: gm.path(NONE, Y),
        lambda: gm.descend(NONE, Y),
        lambda: gm.descend(NONE, Y, batch_size=4),
        lambda: gm.bayes(NONE, Y),
        lambda: gm.lasso(jnp.asarray(NONE), Y, 1),
        lambda: gm.bayes(jnp.asarray(NONE), Y),
        lambda: gm.cross_validate(NONE, Y, folds=2).fit,
        lambda: gm.bayes(NONE, Y, prior_cov=1),
        lambda: gm.infer(gm.ols(NONE, Y), NONE, Y, cov_type="HC1"),
        lambda: gm.cross_validate(NONE, Y, lams=0, folds=2).fit,
        lambda: gm.cross_validate(NONE, Y, lams=0, folds="loo").fit,
    ],
)
def test_every_fit_of_no_features_is_the_mean(fit, tmp_path):
    gm.save(fit(), tmp_path / "mean")
    assert_allclose(gm.predict(gm.load(tmp_path / "mean"), NONE), 3)


def test_no_features_and_no_intercept():
    with pytest.raises(ValueError, match="nothing to fit"):
        gm.ols(NONE, Y, fit_intercept=False)
