"""Labels on options and on responses are matched by name, and never ignored."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gramian as gm

SQUARE = pd.DataFrame({"a": [1, 1, -1, -1], "b": [1, -1, 1, -1], "y": [3, 1, -1, -3]})
D = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 3, 2, 6], "z": [-1, -3, -2, -6]})
_rng = np.random.default_rng(0)
TOWNS = pd.DataFrame(
    {"x": _rng.normal(size=30), "g": list("cdb" * 6 + "abce" * 3), "y": _rng.normal(size=30)}
).eval("y = y + 3 * x")


@pytest.mark.parametrize(
    "factor",
    [
        pd.Series({"b": 1, "a": 0}),
        {"b": 1, "a": 0},
        {"a": 0},
        pd.Series([0, 1]),
        pl.Series([0, 1]),
    ],
)
def test_penalty_factors(factor):
    for data in ((SQUARE, "y"), (gm.moments(SQUARE, "y"), None)):
        assert_allclose(gm.ridge(*data, 1, penalty_factor=factor).coef, [2, 0.5])


def test_a_column_stands_for_its_indicators_and_terms_have_names():
    named = gm.lasso(TOWNS, "y", 0.1, penalty_factor={"g[c]": 3, "g": 0})
    assert_allclose(named.coef, gm.lasso(TOWNS, "y", 0.1, penalty_factor=[1, 0, 3, 0, 0]).coef)
    named, plain = (
        gm.learning_curve(TOWNS[["x", "y"]], "y", [20], lam=1, degree=2, penalty_factor=factor)
        for factor in ({"x^2": 5}, [1, 5])
    )
    assert_allclose(named.mean, plain.mean)


def test_a_dict_may_hold_tracers():
    def slope(factor):
        return gm.ridge(SQUARE, "y", 1, penalty_factor={"b": factor}).coef[1]

    assert_allclose(jax.grad(slope)(1.0), -0.25, rtol=1e-5)


@pytest.mark.parametrize(
    ("factor", "message"),
    [
        ({"c": 1}, "label 'c', which is not a feature: they are 'a', 'b'"),
        (pd.Series({"a": 1}), "no value for the feature 'b'"),
        (pd.Series([1, 1], ["a", "a"]), "'a' more than once"),
        (pd.Series([1, 2], [1, 0]), "not a feature"),
    ],
)
def test_labels_that_do_not_match_are_refused(factor, message):
    with pytest.raises(ValueError, match=f"penalty_factor .*{message}"):
        gm.ridge(SQUARE, "y", 1, penalty_factor=factor)


def test_the_columns_of_an_array_go_by_their_numbers():
    X, y = SQUARE[["a", "b"]].to_numpy(), SQUARE.y
    for factor in ({0: 0}, pd.Series({1: 1, 0: 0})):
        assert_allclose(gm.ridge(X, y, 1, penalty_factor=factor).coef, [2, 0.5])
    with pytest.raises(ValueError, match="these data have no names"):
        gm.ridge(X, y, 1, penalty_factor={"a": 0})
    with pytest.warns(gm.FitWarning, match="taken in order"):
        gm.ridge(X, y, 1, penalty_factor=pd.Series({"b": 1, "a": 0}))


COV = pd.DataFrame([[2, 0.3], [0.3, 0.5]], ["a", "b"], ["a", "b"])
TURNED = COV.iloc[::-1, ::-1]


@pytest.mark.parametrize(
    "cov", [TURNED, COV.iloc[::-1], COV[["b", "a"]], TURNED.to_dict(), pl.from_pandas(TURNED)]
)
def test_priors(cov):
    frame, Y = SQUARE.assign(z=[0, 1, 5, 2]), ["y", "z"]
    mean = pd.DataFrame({"z": [4, 3], "y": [2, 1]}, ["b", "a"])
    named = gm.bayes(frame, Y, prior_mean=mean, prior_cov=cov, noise_std={"z": 2, "y": 1})
    plain = gm.bayes(frame, Y, prior_mean=[[1, 3], [2, 4]], prior_cov=COV.values, noise_std=[1, 2])
    assert_allclose(named.coef, plain.coef)
    assert_allclose(named.cov, plain.cov)


def test_prior_scales():
    options = {"noise_std": 2, "prior_scale": pd.Series({"b": 1, "a": np.inf})}
    fit = gm.map_estimate(SQUARE, "y", **options)
    assert_allclose(fit.coef, [2, 0.5])
    plain = gm.log_posterior(fit, SQUARE, "y", noise_std=2, prior_scale=[np.inf, 1])
    assert gm.log_posterior(fit, SQUARE, "y", **options) == plain


@pytest.mark.parametrize("features", [lambda part: part[["x"]], lambda part: part.x.to_numpy()])
def test_responses_are_matched_by_name(features, tmp_path):
    first, second = (features(D[:2]), D[:2][["y", "z"]]), (features(D[2:]), D[2:][["z", "y"]])
    for summary in (gm.moments, gm.qr_factor):
        gm.save(summary(*second), tmp_path / "part")
        fit = gm.ols(gm.merge(summary(*first), gm.load(tmp_path / "part")))
        assert_allclose(fit.coef, [[1.4, -1.4]])
    for stream in ([first, second], iter([first, second])):
        assert_allclose(gm.ols(stream).coef, [[1.4, -1.4]])
    assert fit.names in (None, ("x",))

    turned = features(D), D[["z", "y"]]
    assert_allclose([gm.mse(fit, *turned), gm.mse(fit, gm.moments(*turned))], 2.1)
    assert_allclose(gm.infer(fit, *turned).r2, 0.7)
    post = gm.update(gm.bayes(*first, prior_cov=0.2, noise_std=1), *second)
    assert_allclose(post.coef, [[0.7, -0.7]])


def test_other_responses_are_refused():
    other = D.rename(columns={"z": "w"})
    with pytest.raises(ValueError, match="'y', 'w' here, and 'y', 'z' before"):
        gm.merge(gm.moments(D, ["y", "z"]), gm.moments(other, ["y", "w"]))
    with pytest.raises(ValueError, match=r"batch 1: .*'p', 'q' here"):
        gm.ols([(D[["x"]], D[["y", "z"]]), (D[["x"]], D[["y", "z"]].set_axis(["p", "q"], axis=1))])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "prior", [{}, {"prior_cov": {"x": 9, "g": 2}, "prior_mean": {"g": 1}, "noise_std": 1}]
)
@pytest.mark.parametrize("given", ["frame", "stream", "iterator", "moments"])
def test_update_takes_new_levels(given, prior, fit_intercept):
    later = TOWNS[18:].assign(note="unused")
    rows = {
        "frame": (later, "y"),
        "stream": ([later[:2], later[2:]], "y"),
        "iterator": (iter([later]), "y"),
        "moments": (gm.moments(later, "y"),),
    }[given]
    post = gm.update(gm.bayes(TOWNS[:18], "y", fit_intercept=fit_intercept, **prior), *rows)
    whole = gm.bayes(TOWNS, "y", fit_intercept=fit_intercept, **prior)
    assert post.names == whole.names
    assert_allclose(post.coef, whole.coef, atol=1e-9)
    assert_allclose(gm.predictive(post, TOWNS).upper, gm.predictive(whole, TOWNS).upper)


def test_a_new_level_needs_a_prior_that_its_column_shares():
    shared = gm.update(gm.bayes(TOWNS[:18], "y", prior_cov=np.diag([9, 2, 2])), TOWNS[18:], "y")
    assert_allclose(shared.cov, gm.bayes(TOWNS, "y", prior_cov=[9, 2, 2, 2, 2]).cov)
    with pytest.raises(ValueError, match="'g' has new levels, and the prior does not say"):
        gm.update(gm.bayes(TOWNS[:18], "y", prior_cov=[9, 1, 2]), TOWNS[18:], "y")
