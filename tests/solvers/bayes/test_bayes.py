"""The posterior and its evidence against independent oracles, on the host."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import BayesianRidge
from support import problem, reference_file, seeds, some_weights

import gramian as gm
from gramian import sklearn

X, y = problem()


def some_cov(seed=0):
    root = np.random.default_rng(seed).standard_normal((4, 6))
    return root @ root.T


def exact(X, y, precision, noise, mean=0.0, weights=None):
    """Mean and covariance of (w, b) from the textbook formula, in 100 digits."""
    weights = np.ones(len(y)) if weights is None else weights / weights[weights > 0].mean()
    with mpmath.workdps(100):
        A = mpmath.matrix(np.column_stack([X, np.ones(len(y))]))
        pull = A.T * mpmath.diag(weights.tolist()) / mpmath.mpf(noise) ** 2
        prior = mpmath.matrix(np.pad(precision, (0, 1)))
        cov = (pull * A + prior) ** -1
        centre = mpmath.matrix(np.append(mean + np.zeros(X.shape[1]), 0))
        best = cov * (pull * mpmath.matrix(y) + prior * centre)
        return np.array(best.tolist(), float)[:, 0], np.array(cov.tolist(), float)


def plugged_in(X, y, **options):
    return sklearn.BayesianRidge(**options).fit(X, y).result_


def assert_exact(post, mean, cov, rtol=1e-10):
    std = np.sqrt(np.diag(cov))
    assert post.status == gm.Status.OK
    assert_allclose(np.append(post.coef, post.intercept), mean, rtol=rtol)
    assert_allclose(np.append(post.std, post.intercept_std), std, rtol=rtol)
    assert np.abs((post.cov - cov[:-1, :-1]) / np.outer(std, std)[:-1, :-1]).max() < rtol


def assert_same(a, b, rtol=1e-9):
    for name in ("coef", "intercept", "cov", "intercept_std", "noise_std", "log_evidence"):
        assert_allclose(getattr(a, name), getattr(b, name), rtol=rtol, atol=1e-14, err_msg=name)


@pytest.mark.parametrize("cov", [0.3, np.array([0.1, 2, np.inf, 5]), some_cov()])
@pytest.mark.parametrize("n", [60, 3])
def test_posterior_is_the_textbook_one(cov, n):
    weights, mean = some_weights()[:n] + (n == 3), np.array([1.0, -2, 3, 0.5])
    post = gm.bayes(X[:n], y[:n], prior_mean=mean, prior_cov=cov, noise_std=0.7, weights=weights)
    precision = np.linalg.inv(cov) if np.ndim(cov) == 2 else np.diag(np.ones(4) / cov)
    assert_exact(post, *exact(X[:n], y[:n], precision, 0.7, mean, weights))
    assert post.prior_scale is None


def test_more_features_than_rows():
    post = gm.bayes([[1, 0]], [2], prior_cov=np.eye(2), noise_std=1, fit_intercept=False)
    assert_allclose(post.coef, [1, 0], atol=1e-15)
    assert_allclose(post.cov, np.diag([0.5, 1]), atol=1e-15)
    assert post.intercept == post.intercept_std == 0


@pytest.mark.parametrize("variance", [1e-40, 1.0, 1e30])
def test_bad_scaling_and_offsets_keep_their_digits(variance):
    scaled = (X + 1e4) * np.logspace(-8, 8, 4)
    post = gm.bayes(scaled, y, prior_cov=variance, noise_std=0.5)
    assert_exact(post, *exact(scaled, y, np.eye(4) / variance, 0.5))


def test_moments_say_when_they_lose_the_digits_that_rows_and_factors_keep():
    rng = np.random.default_rng(0)
    close = np.column_stack([X[:, :3], X[:, 0] + 1e-6 * rng.standard_normal(60)])
    options = {"prior_cov": 1e14, "noise_std": 0.5}
    truth = exact(close, y, np.eye(4) / 1e14, 0.5)
    assert_exact(gm.bayes(close, y, **options), *truth, rtol=1e-7)
    assert_exact(gm.bayes(gm.qr_factor(close, y), **options), *truth, rtol=1e-7)
    with pytest.warns(gm.FitWarning, match="moments keep fewer"):
        assert gm.bayes(gm.moments(close, y), **options).status == gm.Status.ILL_CONDITIONED
    # A prior that settles the weak direction leaves nothing for moments to lose.
    tame = gm.bayes(gm.moments(close, y), prior_cov=1, noise_std=0.5)
    assert_exact(tame, *exact(close, y, np.eye(4), 0.5))


def test_moments_say_when_the_residual_cancels():
    nearly = problem(noise=1e-6)
    rss = np.linalg.lstsq(np.column_stack([nearly[0], np.ones(60)]), nearly[1])[1]
    assert_allclose(gm.bayes(*nearly, prior_cov=np.inf).noise_std, np.sqrt(rss / 55), rtol=1e-7)
    assert_allclose(gm.bayes(*nearly).noise_std, np.sqrt(rss / 55), rtol=0.02)
    for data in (nearly, problem(noise=0)):
        with pytest.warns(gm.FitWarning, match="pass X and y"):
            assert gm.bayes(gm.moments(*data)).status == gm.Status.ILL_CONDITIONED


def test_a_wide_prior_on_repeated_columns_is_doubtful():
    with pytest.warns(gm.FitWarning, match="nearly dependent"):
        post = gm.bayes(X[:, [0, 0, 1, 2]], y, prior_cov=1e12, noise_std=0.5)
    assert post.status == gm.Status.ILL_CONDITIONED


@pytest.mark.parametrize("noise", [0.5, 1e-6])
def test_many_rows_give_the_same_by_either_route(noise):
    many = problem(n=3000, noise=noise)
    assert_same(gm.bayes(*many), gm.bayes(gm.qr_factor(*many)), rtol=1e-8)
    assert_allclose(gm.bayes(*many).noise_std, noise, rtol=0.05)


@pytest.mark.parametrize("n", [60, 3])
def test_log_evidence_is_the_marginal_density(n):
    mean, cov, weights = np.arange(4.0), some_cov(), some_weights()[:n] + 1
    options = {"prior_mean": mean, "prior_cov": cov, "noise_std": 0.7, "weights": weights}
    marginal = X[:n] @ cov @ X[:n].T + np.diag(0.49 * weights.mean() / weights)
    density = stats.multivariate_normal(X[:n] @ mean, marginal)
    post = gm.bayes(X[:n], y[:n], fit_intercept=False, **options)
    assert_allclose(post.log_evidence, density.logpdf(y[:n]), rtol=1e-10)
    # A flat intercept is integrated out with density 1.
    post = gm.bayes(X[:n], y[:n], **options)
    width = np.sqrt(2 * np.pi) * post.intercept_std
    assert_allclose(post.log_evidence, density.logpdf(y[:n] - post.intercept) + np.log(width))


def test_a_flat_column_of_ones_is_the_intercept():
    post, ones = gm.bayes(X * [1, 1, 1, 0], y), np.column_stack([X[:, :3], np.ones(60)])
    same = gm.bayes(ones, y, fit_intercept=False, penalty_factor=[1, 1, 1, 0])
    assert_allclose(same.coef, np.append(post.coef[:3], post.intercept))
    assert_allclose(same.std[3], post.intercept_std)
    for name in ("noise_std", "prior_scale", "log_evidence"):
        assert_allclose(getattr(same, name), getattr(post, name))


def test_scikit_learns_estimator_takes_the_greatest_evidence():
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-13, compute_score=True, **flat).fit(X, y)
    post = plugged_in(X, y, fit_intercept=False)
    assert_allclose([post.noise_std**-2, post.prior_scale**-2], [peer.alpha_, peer.lambda_])
    assert_allclose(post.cov, peer.sigma_)
    assert_allclose(post.log_evidence, peer.scores_[-1])


@pytest.mark.parametrize("spread", [1, 3, 6])
def test_the_greatest_of_several_maxima_is_found(spread):
    scaled = X * np.logspace(-spread, spread, 4)
    post = plugged_in(scaled, y)
    on_grid = [
        gm.bayes(scaled, y, prior_cov=variance, noise_std=post.noise_std).log_evidence
        for variance in np.logspace(-16, 16, 129)
    ]
    assert max(on_grid) <= post.log_evidence < max(on_grid) + 0.2


@pytest.mark.parametrize(
    ("fit", "data", "message"),
    [
        (gm.bayes, problem(noise=0), "noise falls to zero"),
        (gm.bayes, (X, np.full(60, 5.0)), "noise falls to zero"),
        (plugged_in, problem(noise=0), "noise falls to zero"),
        (plugged_in, (X[:4], y[:4]), "noise falls to zero"),
        (plugged_in, (X[:1], y[:1]), "falls to zero"),
        (plugged_in, (X, np.random.default_rng(0).standard_normal(60)), "scale falls to zero"),
    ],
)
def test_a_scale_that_falls_to_zero_is_reported(fit, data, message):
    with pytest.warns(gm.FitWarning, match=message):
        post = fit(*data)
    assert post.status == gm.Status.NOT_CONVERGED
    assert np.isfinite(post.cov).all()
    target = data[1].mean() if "scale" in message else data[1]
    assert_allclose(gm.predict(post, data[0]), target, atol=1e-7)


def test_a_flat_prior_on_dependent_columns_has_no_posterior_until_rows_settle_it():
    with pytest.warns(gm.FitWarning, match="no posterior"):
        post = gm.bayes(X[:3], y[:3], prior_cov=np.inf)
    assert post.status == gm.Status.RANK_DEFICIENT
    assert np.isnan(post.coef).all()
    assert_same(gm.update(post, X[3:], y[3:]), gm.bayes(X, y, prior_cov=np.inf))


def test_each_response_learns_its_own_noise():
    X, Y = problem(k=2)
    Y, mean = Y * [1, 1e6], np.arange(8.0).reshape(4, 2)
    post = gm.bayes(X, Y, prior_mean=mean)
    for j in range(2):
        alone = gm.bayes(X, Y[:, j], prior_mean=mean[:, j])
        for name in ("coef", "cov", "intercept_std", "noise_std", "prior_scale", "log_evidence"):
            assert_allclose(getattr(post, name)[..., j], getattr(alone, name))
    assert_same(gm.update(gm.bayes(X[:20], Y[:20], prior_mean=mean), X[20:], Y[20:]), post)
    assert gm.sample(post, 5).coef.shape == (5, 4, 2)


@pytest.mark.filterwarnings("ignore:the noise is uneven")
@given(seeds, st.sampled_from([{}, {"noise_std": 0.4}, {"prior_cov": 2.0, "noise_std": 0.4}]))
def test_updating_equals_one_fit(seed, options):
    X, y = problem(seed, noise=0.1)
    w = some_weights(seed) * np.repeat([1, 5, 0.1], 20)
    post = gm.bayes(X[:30], y[:30], weights=w[:30], standardize=True, **options)
    post = gm.update(post, X[30:45], y[30:45], weights=w[30:45])
    post = gm.update(post, gm.moments(X[45:], y[45:], weights=w[45:]))
    assert_same(post, gm.bayes(X, y, weights=w * 7, standardize=True, **options))


def test_an_exact_fit_with_dependent_columns_does_not_fit_rounding():
    twice = X[:, [0, 1, 2, 2]]
    with pytest.warns(gm.FitWarning, match="noise falls to zero"):
        post = gm.bayes(twice, twice @ [1.0, -2, 3, 0])
    # Rounding and shrinkage are balanced at about eps^(2/3), 4e-11, times the condition number.
    assert_allclose(post.coef, [1, -2, 1.5, 1.5], rtol=1e-9)
    assert (post.std[2:] > 1).all()


def test_wide_collinear_spectra():
    table = np.loadtxt(
        reference_file("gasoline.csv"), delimiter=",", skiprows=1, usecols=range(1, 403)
    )
    X, y = table[:, 1:] - table[:, 1:].mean(0), table[:, 0] - table[:, 0].mean()
    post = plugged_in(X, y)
    kernel = post.prior_scale**2 * X @ X.T + post.noise_std**2 * np.eye(60)
    assert_allclose(post.coef, post.prior_scale**2 * X.T @ np.linalg.solve(kernel, y), atol=1e-8)
    determined = 401 - np.trace(post.cov) / post.prior_scale**2  # MacKay's two conditions
    assert_allclose(post.coef @ post.coef / post.prior_scale**2, determined)
    assert_allclose(60 * gm.mse(post, X, y) / post.noise_std**2, 59 - determined)


def test_samples_have_the_joint_covariance_with_the_intercept():
    post = gm.bayes(X, y, prior_cov=1, noise_std=0.5)
    mean, cov = exact(X, y, np.eye(4), 0.5)
    draws = np.column_stack(gm.sample(post, 40_000))
    white = np.linalg.solve(np.linalg.cholesky(cov), (draws - mean).T)
    assert_allclose(white.mean(1), 0, atol=0.02)
    assert_allclose(np.cov(white), np.eye(5), atol=0.03)
    assert (gm.sample(post, 40_000, seed=0).coef == draws[:, :4]).all()
    assert (gm.sample(post, 40_000, seed=1).coef != draws[:, :4]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_cov": -1}, "positive definite, but its variance is -1"),
        ({"prior_cov": [1, 1, 0, 1]}, "variance for feature 2 is 0"),
        ({"prior_cov": np.ones((4, 4))}, "positive definite, but the least eigenvalue"),
        ({"prior_cov": 2 - np.eye(4)}, "least eigenvalue of its correlation matrix is -1"),
        ({"prior_cov": np.eye(4) + np.eye(4, k=1) / 2}, r"\[0, 1\] is 0.5 and \[1, 0\] is 0"),
        ({"prior_cov": np.full((4, 4), np.inf)}, r"finite, but prior_cov\[0, 1\] is inf"),
        ({"prior_cov": np.nan}, "prior_cov must be a number"),
        ({"prior_cov": np.eye(5)}, r"prior_cov must be .* shape \(4, 4\)"),
        ({"prior_mean": [0, 0]}, r"prior_mean must be a number or have shape \(4,\)"),
        ({"noise_std": 0}, "noise_std must be positive"),
        ({"noise_std": np.ones(60)}, "noise_std must be a number"),
    ],
)
def test_a_bad_prior_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        gm.bayes(X, y, **options)


def test_other_mistakes_are_named():
    post = gm.bayes(X, y)
    with pytest.raises(ValueError, match="limit is 50,000,000"):
        gm.bayes(np.zeros((2, 8000)), [0, 1])
    with pytest.raises(ValueError, match="draw them in parts"):
        gm.sample(post, 10**9)
    with pytest.raises(TypeError, match=r"result of gm\.bayes"):
        gm.update(post.params, X, y)
    with pytest.raises(ValueError, match="X has 3 features"):
        gm.update(post, X[:, :3], y)
    with pytest.raises(ValueError, match="each row of y has shape"):
        gm.update(post, X, y[:, None])
