import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import problem, some_weights

import gramian as gm
from gramian import sklearn as ours

X, y = problem(noise=3)
W = some_weights()
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


def assert_same(a, b, *attributes, rtol=1e-7):
    for name in ("coef_", "intercept_", *attributes):
        assert np.shape(getattr(a, name)) == np.shape(getattr(b, name)), name
        assert_allclose(getattr(a, name), getattr(b, name), rtol=rtol, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        ("LinearRegression", {}, ["rank_"]),
        ("Ridge", {"alpha": 30.0}, []),
        ("Ridge", {"alpha": 30.0, "fit_intercept": False}, []),
        ("Lasso", {"alpha": 0.9, **TIGHT}, []),
        ("ElasticNet", {"alpha": 0.9, "l1_ratio": 0.3, **TIGHT}, []),
    ],
)
def test_the_same_parameters_give_the_same_model(name, options, attributes, weights):
    a, b = (getattr(m, name)(**options).fit(X, y, sample_weight=weights) for m in (ours, theirs))
    assert_same(a, b, *attributes)
    assert_allclose(a.predict(X), b.predict(X), atol=1e-7)
    assert a.result_.status is gm.Status.OK


@pytest.mark.filterwarnings("ignore:The best lam")
@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        ("LinearRegression", {}, []),
        ("Lasso", {"alpha": 0.3, **TIGHT}, []),
        ("ElasticNet", {"alpha": 0.3, **TIGHT}, []),
        ("LassoCV", TIGHT, ["alpha_", "alphas_", "mse_path_"]),
        ("ElasticNetCV", TIGHT, ["alpha_", "alphas_", "mse_path_"]),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_positive_coefficients_agree(name, options, attributes, sign):
    if name.endswith("CV"):
        pytest.importorskip("sklearn", "1.8", "its grid of alphas once ignored the signs")
    a, b = (getattr(m, name)(positive=True, **options).fit(X, sign * y) for m in (ours, theirs))
    assert_same(a, b, *attributes)
    assert a.coef_.min() == 0


def test_positive_ridge_agrees_as_far_as_scikit_learn_converges():
    expected = theirs.Ridge(30.0, positive=True, tol=1e-12).fit(X, y)
    assert_same(ours.Ridge(30.0, positive=True).fit(X, y), expected, rtol=1e-4)


def test_a_pickle_that_is_older_than_a_parameter_takes_its_default():
    old = ours.Ridge(3.0)
    del old.positive, old.copy_X, old.random_state
    assert pickle.loads(pickle.dumps(old)).get_params() == ours.Ridge(3.0).get_params()


def test_several_targets_sparse_rows_and_pickles():
    X, Y = problem(k=2)
    fitted = pickle.loads(pickle.dumps(ours.Ridge(3.0).fit(sparse.csc_array(X), Y)))
    assert_same(fitted, expected := theirs.Ridge(3.0).fit(X, Y))
    assert_allclose(fitted.predict(sparse.csc_array(X)), expected.predict(X))


@pytest.mark.parametrize("weights", [None, W + 0.5])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("cv", [None, 7, ShuffleSplit(3, random_state=0)])
def test_ridge_cv_agrees(cv, scoring, weights):
    if cv and weights is not None:
        pytest.importorskip("sklearn", "1.8", "it once left the weights out of a fold's score")
    options = {"alphas": np.geomspace(0.1, 1000, 9), "cv": cv, "scoring": scoring}
    a, b = (m.RidgeCV(**options).fit(X, y, weights) for m in (ours, theirs))
    assert_same(a, b, "alpha_", "best_score_")


@pytest.mark.filterwarnings("ignore:The best lam")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rows", [60, 4])
def test_weighted_leave_one_out_of_several_targets_and_wide_rows(rows, fit_intercept):
    X, Y = (a[:rows] for a in problem(k=2))
    options = {"alphas": [1e-3, 1, 30], "fit_intercept": fit_intercept}
    a, b = (m.RidgeCV(**options).fit(X, Y, W[:rows] + 0.5) for m in (ours, theirs))
    assert_same(a, b, "alpha_", "best_score_")


@pytest.mark.filterwarnings("ignore:The best lam")
def test_splits_of_one_row_have_no_r2_and_are_scored_as_leave_one_out_is():
    a, b = (ours.RidgeCV([0.1, 3, 100], cv=cv).fit(X[:9], y[:9]) for cv in (9, None))
    assert_same(a, b, "alpha_", "best_score_")


def test_weighted_leave_one_out_by_hand():
    fitted = ours.RidgeCV([5]).fit([[0], [1], [2], [3]], [1, 3, 2, 6], [1, 1, 1, 10])
    assert fitted.best_score_ == pytest.approx(-11.4707 * 13 / 4, abs=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
@pytest.mark.filterwarnings("ignore::FutureWarning")  # of scikit-learn's LogisticRegressionCV
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", sorted({*ours.__all__} - {"DescentRegressor"}))
def test_shapes_for_a_one_column_y(name, fit_intercept):
    target = (y > np.median(y) if "Logistic" in name else abs(y))[:, None]
    a, b = (getattr(m, name)(fit_intercept=fit_intercept).fit(X, target) for m in (ours, theirs))
    assert a.predict(X).shape == b.predict(X).shape
    assert (a.coef_.shape, np.shape(a.intercept_)) == (b.coef_.shape, np.shape(b.intercept_))


@pytest.mark.filterwarnings("ignore:The best lam")
def test_the_grid_of_alphas_ignores_offsets():
    whole = np.round(X * 8)
    shifted = ours.LassoCV().fit(whole + 1e14, y + 1e4)
    assert_allclose(shifted.alphas_, theirs.LassoCV().fit(whole, y).alphas_, 1e-9)


@pytest.mark.parametrize("name", ours.__all__)
def test_harmless_arguments_are_accepted(name):
    known = getattr(theirs, name.replace("Descent", "SGD"))().get_params()
    given = {
        k: v for k, v in {"random_state": 1, "n_jobs": -1, "copy_X": False}.items() if k in known
    }
    assert given.items() <= clone(getattr(ours, name)(**given)).get_params().items()


@pytest.mark.filterwarnings("ignore:The best lam")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"cv": TimeSeriesSplit(3)}),
        ("LassoCV", {"cv": TimeSeriesSplit(3, gap=2)}),
        ("LassoCV", {"cv": ShuffleSplit(3, random_state=0)}),
        ("LassoCV", {"cv": [(np.arange(60) < 40, np.arange(60) >= 40)]}),
        ("LassoCV", {"cv": list(GroupKFold(2).split(X, groups=np.arange(60) < 9))}),
        ("LassoCV", {"cv": list(GroupKFold(3).split(X, groups=np.arange(60) % 6))}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "cv": KFold(4, shuffle=True, random_state=0)}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "alphas": np.geomspace(0.01, 3, 100)}),
    ],
)
@pytest.mark.parametrize("weights", [None, W])
def test_lasso_and_elastic_net_cv_agree(name, options, weights):
    a, b = (getattr(m, name)(**options, **TIGHT).fit(X, y, weights) for m in (ours, theirs))
    extra = ["l1_ratio_"] * (name == "ElasticNetCV")
    assert_same(a, b, "alpha_", "alphas_", "mse_path_", *extra, rtol=1e-6)


def test_bayesian_ridge_is_the_posterior_and_counts_weights_as_copies():
    fitted = ours.BayesianRidge().fit(X, y)
    post = gm.bayes(X, y, noise_std=fitted.alpha_**-0.5, prior_cov=1 / fitted.lambda_)
    mean, std = fitted.predict(X, return_std=True)
    assert_allclose([mean, std], [gm.predict(post, X), gm.predictive(post, X).std])
    # scikit-learn does not count the intercept among the parameters that use up the rows.
    assert_same(fitted, theirs.BayesianRidge().fit(X, y), "alpha_", "lambda_", rtol=2 / len(y))
    copies = ours.BayesianRidge().fit(X.repeat(W.astype(int), 0), y.repeat(W.astype(int)))
    assert_same(ours.BayesianRidge().fit(X, y, W), copies, "alpha_", "lambda_", "sigma_")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [{"learning_rate": "constant"}, {"learning_rate": "invscaling", "loss": "huber", "epsilon": 2}],
)
def test_stochastic_descent_takes_the_steps_of_sgd_regressor(options):
    options = {"penalty": None, "eta0": 0.004, "max_iter": 3, "shuffle": False, **options}
    fitted = ours.DescentRegressor(batch_size=1, scale=False, tol=0, **options).fit(X, y)
    expected = theirs.SGDRegressor(tol=None, **options).fit(X, y)
    assert_allclose([*fitted.coef_, fitted.intercept_], [*expected.coef_, *expected.intercept_])
    assert fitted.n_iter_ == 3


def test_descent_reaches_the_elastic_net_of_the_same_alpha():
    options = {"alpha": 0.9, "l1_ratio": 0.3}
    fitted = ours.DescentRegressor(penalty="elasticnet", tol=1e-11, **options).fit(X, y)
    assert_same(fitted, theirs.ElasticNet(**options, **TIGHT).fit(X, y))


def test_in_a_pipeline_under_a_grid_search():
    frame = pd.DataFrame(X, columns=list("abcd"))
    a, b = (
        GridSearchCV(
            make_pipeline(StandardScaler().set_output(transform="pandas"), m.Lasso(**TIGHT)),
            {"lasso__alpha": [0.01, 0.3, 3]},
        ).fit(frame, y)
        for m in (ours, theirs)
    )
    assert a.best_params_ == b.best_params_
    assert_allclose(a.cv_results_["mean_test_score"], b.cv_results_["mean_test_score"], 1e-6)
    assert list(a.best_estimator_[-1].feature_names_in_) == list("abcd")


@pytest.mark.parametrize("name", ours.__all__)
def test_parameters_are_scikit_learns(name):
    estimator = clone(getattr(ours, name)())
    counterpart = getattr(theirs, name.replace("Descent", "SGD"))()
    own = {"batch_size", "scale"} if name == "DescentRegressor" else set()
    dropped = {"n_jobs"} if name == "LogisticRegression" else set()  # by scikit-learn 1.10
    theirs_too = counterpart.get_params().keys() | dropped
    assert estimator.get_params().keys() - theirs_too == own


@pytest.mark.parametrize(
    ("estimator", "weights", "message"),
    [
        (ours.Lasso(-1), None, "alpha must be non-negative"),
        (ours.Ridge([1, 2]), None, "alpha must be one number"),
        (ours.Ridge(), -W, "sample_weight must be non-negative"),
        (ours.Ridge(), W[:5], r"sample_weight must have shape \(60,\)"),
        (ours.RidgeCV([]), None, "alphas must be a list"),
        (ours.ElasticNetCV(l1_ratio=0), None, "list the alphas"),
        (ours.LassoCV(cv=[]), None, "at least one split"),
        (ours.LassoCV(cv=2), np.arange(60) < 30, "rows of positive weight to train"),
        (ours.RidgeCV(scoring="best"), None, "scoring"),
        (ours.BayesianRidge(), W / W.sum(), "counts copies"),
        (ours.DescentRegressor(learning_rate="optimal"), None, "learning_rate must be one of"),
    ],
)
def test_bad_parameters_are_named(estimator, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y, weights)


@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
def test_the_validated_lasso_ends_as_the_plain_one():
    chosen = ours.LassoCV().fit(X, y)
    assert chosen.coef_.tolist() == ours.Lasso(chosen.alpha_).fit(X, y).coef_.tolist()
