"""A penalty for each response gives what separate fits of each do."""

import pickle
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import median_absolute_error

import gramian as gm
import gramian.sklearn

pytestmark = pytest.mark.filterwarnings("ignore:The best")
LAMS = np.geomspace(30, 1e-3, 6)
OWN = np.array([0.3, 0.01, 2.0])


def responses(n, p, k, seed=0):
    """From clear signal to nearly none."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * np.geomspace(3, 0.3, p) + 1
    signal = X @ rng.standard_normal((p, k)) * np.geomspace(1, 0.01, k) / p**0.5
    return X, signal + rng.standard_normal((n, k)) + 5


X, Y = responses(40, 6, 3)
WIDE, _ = responses(40, 70, 3)
WEIGHTS = np.arange(40) % 4.0
ORTHOGONAL = np.eye(8)[np.arange(40) % 8][:, 1:]
SPARSE = sparse.random(40, 300, 0.05, "csr", random_state=0)
# Columns with their one value in the same row are twins, of which a lasso could choose any.
SPARSE = SPARSE[:, np.unique(SPARSE[WEIGHTS > 0].toarray() != 0, axis=1, return_index=True)[1]]


@pytest.mark.parametrize("features", [X, WIDE, SPARSE], ids=["tall", "wide", "sparse"])
@pytest.mark.parametrize(
    "options",
    [{"l1_ratio": 0}, {"l1_ratio": 1}, {"l1_ratio": 0.4}, {"l1_ratio": 0, "bounds": (-0.1, 0.2)}],
)
def test_each_response_is_fitted_at_its_own_penalty(features, options):
    options = options | {"tol": 1e-12, "weights": WEIGHTS, "standardize": True}
    fit = gm.elastic_net(features, Y, OWN, **options)
    for j, lam in enumerate(OWN):
        alone = gm.elastic_net(features, Y[:, j], lam, **options)
        np.testing.assert_allclose(fit.coef[:, j], alone.coef, atol=1e-6)
        np.testing.assert_allclose(fit.intercept[j], alone.intercept, atol=1e-5)
        assert alone.df is None or fit.df[j] == pytest.approx(alone.df)


def test_penalties_by_name_from_any_source_and_saved(tmp_path):
    table, expected = pd.DataFrame(Y, columns=list("abc")), gm.ridge(X, Y, OWN)
    named = gm.ridge(X, table, {"c": 2.0, "a": 0.3, "b": 0.01})
    gm.save(named, tmp_path / "fit.gramian")
    others = gm.ridge(gm.moments(X, Y), OWN), gm.ridge(iter([(X[:9], Y[:9]), (X[9:], Y[9:])]), OWN)
    for fit in (gm.load(tmp_path / "fit.gramian"), gm.ridge(X, Y, OWN, method="normal"), *others):
        np.testing.assert_allclose(fit.coef, expected.coef)
        np.testing.assert_array_equal(fit.lam, OWN)
    with pytest.raises(ValueError, match="2 values and y has 3 columns"):
        gm.lasso(X, Y, [1, 2])


@pytest.mark.slow
@pytest.mark.parametrize("model", [gm.ridge, gm.lasso])
def test_derivatives_in_each_penalty(model):
    def size(lams, features):
        return (model(features, Y, lams / 10).coef ** 2).sum(0)

    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(lambda *given: size(*given).sum()))(jnp.array(OWN), jnp.array(X))
    np.testing.assert_allclose(
        slope, (size(OWN + 1e-6, X) - size(OWN - 1e-6, X)) / 2e-6, 1e-4, 1e-9
    )


CASES = {
    "tall": (X, {}),
    "wide": (WIDE, {"weights": WEIGHTS}),
    "weighted": (X, {"weights": WEIGHTS, "fit_intercept": False}),
    "standardised": (X, {"standardize": True}),
    "tied eigenvalues": (ORTHOGONAL, {}),
    "dependent": (np.c_[X, X[:, 0] - X[:, 1], np.ones(40)], {}),
    "free": (X, {"penalty_factor": [0, 0, 1, 1, 2, 3]}),
    "far units": (X * np.logspace(-6, 6, 6), {}),
    "a response among the columns": (np.c_[X, 1e3 * Y[:, 0]], {}),
    "absolute error": (X, {"metric": "mae"}),
}


@pytest.mark.parametrize("folds", [4, "loo"])
@pytest.mark.parametrize("case", CASES)
def test_ridge_chooses_for_each_as_it_would_alone(case, folds):
    features, options = CASES[case]
    cv = gm.cross_validate(features, Y, LAMS, 0.0, folds=folds, per_response=True, **options)
    assert_as_alone(cv, lambda y: gm.cross_validate(features, y, LAMS, 0.0, folds=folds, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 0.0, "metric": "r2"},
        {"l1_ratio": 0.0, "metric": median_absolute_error},
        {"l1_ratio": [0.2, 1.0], "tol": 1e-13, "metric": "r2"},
        {"l1_ratio": 0.0, "degrees": [1, 2]},
    ],
)
def test_other_grids_and_metrics(options):
    options = options | {"lams": LAMS[1:], "folds": 3}
    cv = gm.cross_validate(X[:, :2], Y, per_response=True, **options)
    assert_as_alone(cv, lambda y: gm.cross_validate(X[:, :2], y, **options), X[:, :2])


def assert_as_alone(cv, validate, features=None):
    for j in range(3):
        alone = validate(Y[:, j])
        for name in ("mean", "stderr", "train"):
            np.testing.assert_allclose(getattr(cv, name)[..., j], getattr(alone, name), 1e-6, 1e-15)
        for own, theirs in ((cv.best, alone.best), (cv.one_se, alone.one_se)):
            assert cv.lams[own][j] == alone.lams[theirs]
            if features is None:
                np.testing.assert_allclose(cv[own].coef[:, j], alone[theirs].coef, 1e-6, 1e-9)
            else:
                expected = gm.predict(alone[theirs], features)
                np.testing.assert_allclose(gm.predict(cv[own], features)[:, j], expected, 1e-6)


@pytest.mark.parametrize("folds", [4, "loo"])
def test_many_responses_with_one_penalty_add_up(folds):
    features, many = responses(40, 6, 9)
    cv = gm.cross_validate(features, many, LAMS, 0.0, folds=folds)
    parts = [gm.cross_validate(features, y, LAMS, 0.0, folds=folds) for y in np.split(many, 3, 1)]
    np.testing.assert_allclose(cv.errors, sum(part.errors for part in parts), 1e-9)
    np.testing.assert_allclose(cv.fit.coef, gm.ridge(features, many, cv.fit.lam).coef, 1e-9)


def test_the_result_reads_like_any_other():
    table = pd.DataFrame(np.c_[Y, np.ones(40)], columns=list("abcd"))
    cv = gm.cross_validate(
        [(X[:25], table[:25]), (X[25:], table[25:])],
        None,
        LAMS,
        0.0,
        folds=4,
        metric="r2",
        per_response=True,
    )
    cv = pickle.loads(pickle.dumps(cv))
    assert cv.errors.shape == (4, 6, 4)
    assert cv.fit.lam[3] == LAMS.max()  # a constant has no R², and costs the others nothing
    np.testing.assert_array_equal(cv.best[:3], cv.mean[:, :3].argmax(0))
    np.testing.assert_allclose(cv.fit.coef, gm.ridge(X, table, cv.lams[cv.best]).coef, atol=1e-10)
    assert cv[2].lam == LAMS[2]
    assert cv[:2].fit.lam[0] == LAMS[1]
    rows = cv.to_frame().query("response_name == 'b'")
    np.testing.assert_array_equal(rows[["lam", "mean"]], np.c_[LAMS, cv.mean[:, 1]])
    with pytest.raises(IndexError, match="for each response"):
        cv[[0, 1]]


@pytest.mark.parametrize("per_response", [False, True])
def test_a_single_candidate_has_an_index(per_response):
    cv = gm.cross_validate(X, Y, 0.1, 0.0, per_response=per_response)
    np.testing.assert_allclose(cv[cv.one_se].coef, gm.ridge(X, Y, 0.1).coef)


def test_a_grid_grows_for_the_responses_that_need_it():
    features, many = responses(200, 6, 3)
    with pytest.warns(gm.FitWarning, match="of 3 responses, 10, is the smallest"):
        short = gm.cross_validate(features, many, [100, 10], 0.0, per_response=True)
    grown = gm.cross_validate(features, many, [100, 10], 0.0, per_response=True, extend=True)
    assert short.at_edge[0]
    assert not grown.at_edge.any()
    assert grown.fit.lam[0] < 1


@pytest.mark.parametrize("folds", [3, "loo"])
def test_memory_holds_nothing_for_every_penalty_and_response(folds):
    features, many = responses(120, 60, 300)
    tracemalloc.start()
    gm.cross_validate(features, many, None, 0.0, folds=folds, per_response=True, extend=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * 8 * 100 * 60 * 300


@pytest.mark.slow
def test_a_choice_for_each_under_jit():
    def chosen(features):
        cv = gm.cross_validate(features, Y, LAMS, 0.0, folds="loo", per_response=True)
        return cv.fit.coef, cv[cv.one_se].lam

    with jax.enable_x64(True):
        for traced, host in zip(jax.jit(chosen)(jnp.array(X)), chosen(X), strict=True):
            np.testing.assert_allclose(traced, host, 1e-8)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("weights", [None, WEIGHTS + 1])
def test_estimators_agree_with_scikit_learn(scoring, weights):
    ours, theirs = (
        module.RidgeCV(40 * LAMS, scoring=scoring, alpha_per_target=True).fit(X, Y, weights)
        for module in (gramian.sklearn, linear_model)
    )
    fixed = gramian.sklearn.Ridge(ours.alpha_).fit(X, Y, weights)
    np.testing.assert_array_equal(ours.alpha_, theirs.alpha_)
    np.testing.assert_allclose(ours.best_score_, theirs.best_score_)
    np.testing.assert_allclose([ours.coef_, fixed.coef_], [theirs.coef_] * 2)
