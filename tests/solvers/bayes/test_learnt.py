"""What is learnt is integrated out: against a fine grid of the exact posteriors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from support import problem, seeds

import gramian as gm
from gramian._core import limits

X, y = (part[:9] for part in problem(noise=3))
NEW = np.array([[0.0, 0, 0, 0], [9, -4, 1, 2]])
U = np.arange(-30, 20, 0.5)
HALF_CAUCHY = -np.log(2 * np.pi * np.cosh(U / 2))


@pytest.mark.parametrize(
    ("rows", "options", "at", "log_prior"),
    [
        (9, {}, lambda g: {"prior_cov": g, "student": True}, HALF_CAUCHY),
        (5, {}, lambda g: {"prior_cov": g, "student": True}, HALF_CAUCHY),
        (9, {"noise_std": 2.0}, lambda g: {"prior_cov": 4 * g, "noise_std": 2.0}, HALF_CAUCHY),
        (9, {"prior_cov": 3.0}, lambda g: {"prior_cov": 3.0, "noise_std": g**0.5}, -np.log(2)),
    ],
    ids=["both", "as many features as rows allow", "the scale", "the noise"],
)
def test_the_posterior_is_the_mixture_over_what_is_unknown(rows, options, at, log_prior):
    shared = {"prior_mean": 0.3, "penalty_factor": [1, 2, 0, 1], "standardize": True, "level": 0.9}
    data = X[:rows], y[:rows]
    post, parts = (
        gm.bayes(*data, **shared, **options),
        [gm.bayes(*data, **shared, **at(g)) for g in np.exp(U)],
    )
    log_mass = np.array([part.log_evidence for part in parts]) + log_prior
    share, law = special.softmax(log_mass), stats.t(post.dof or np.inf)
    assert post.status == gm.Status.OK
    assert_allclose(post.log_evidence, special.logsumexp(log_mass) + np.log(0.5), atol=1e-4)

    def check(results, mean, std, lower, upper):
        found, *each = [
            [getattr(result, name) for name in (mean, std, lower, upper)] for result in results
        ]
        means, stds, _, uppers = np.array(each).swapaxes(0, 1)
        scales = (uppers - means) / law.ppf(0.95)
        assert_allclose((found[0] - share @ means) / found[1], 0, atol=1e-3)
        assert_allclose(found[1] ** 2, share @ (stds**2 + (means - found[0]) ** 2), rtol=5e-3)
        assert_allclose(share @ law.cdf((found[2] - means) / scales), 0.05, atol=3e-4)
        assert_allclose(share @ law.cdf((found[3] - means) / scales), 0.95, atol=3e-4)

    check([post, *parts], "coef", "std", "lower", "upper")
    check([post, *parts], "intercept", "intercept_std", "intercept_lower", "intercept_upper")
    bands = [gm.predictive(one, NEW, level=0.9) for one in (post, *parts)]
    check(bands, "mean", "std", "lower", "upper")
    check(bands, "mean", "mean_std", "mean_lower", "mean_upper")
    assert_allclose(np.diag(post.cov), post.std**2)


def test_draws_follow_the_mixture():
    post = gm.bayes(X, y)
    draws = gm.sample(post, 40_000)
    assert_allclose((draws.coef < post.lower).mean(0), 0.025, atol=0.003)
    assert_allclose((draws.intercept > post.intercept_upper).mean(), 0.025, atol=0.003)
    assert_allclose((np.cov(draws.coef.T) - post.cov) / np.outer(post.std, post.std), 0, atol=0.04)


def test_a_column_in_large_units_erases_no_other_effect():
    i = np.arange(200)
    X = np.column_stack([50_000 + 20_000 * np.sin(i), i % 2])
    post = gm.bayes(X, X @ [1e-4, 0.25] + np.cos(7 * i))
    assert_allclose([post.coef[1], post.std[1]], [0.245, 0.101], atol=1e-3)


@given(seeds, st.integers(-100, 100), st.lists(st.integers(-40, 40), min_size=5, max_size=5))
def test_nothing_depends_on_units(seed, y_power, x_powers):
    X, y = problem(seed)
    X, a, b = np.column_stack([X, np.ones(60)]), 10.0**y_power, 10.0 ** np.array(x_powers)
    post, other = (gm.bayes(*data, fit_intercept=False) for data in ((X, y), (X * b, y * a)))
    assert_allclose(
        [other.noise_std, other.prior_scale], [post.noise_std * a, post.prior_scale * a]
    )
    assert_allclose([other.coef, other.upper], [post.coef * a / b, post.upper * a / b], rtol=1e-6)


def test_a_scale_can_be_learnt_on_the_columns_as_they_are():
    Z = X / X.std(0)
    post, same = gm.bayes(Z, y), gm.bayes(1000 * Z, y, standardize=False)
    assert_allclose([*same.upper, same.prior_scale], np.append(post.upper, post.prior_scale) / 1000)
    assert abs(gm.bayes(Z * [1, 1e-4, 1, 1], y, standardize=False).coef[1]) < 0.01


def test_noise_alone_leaves_intervals_of_a_sensible_width():
    X, noise = problem()[0], np.random.default_rng(0).standard_normal(60)
    post, flat = gm.bayes(X, noise), gm.bayes(X, noise, prior_cov=np.inf)
    assert post.status == gm.Status.OK
    assert (post.std > 0.3 * flat.std).all()


def test_one_row_says_nothing_of_the_noise_until_more_come():
    with pytest.warns(gm.FitWarning, match="no row to tell the noise"):
        post = gm.bayes(X[:1], y[:1])
    assert_allclose(gm.update(post, X[1:], y[1:]).upper, gm.bayes(X, y).upper)


@pytest.mark.parametrize(
    "options", [{}, {"prior_cov": 2, "noise_std": 1}, {"prior_cov": 2, "noise_std": [1, 2, 3]}]
)
def test_responses_share_one_factorisation_and_cov_waits_until_it_is_read(options, monkeypatch):
    X, Y = problem(k=3)
    monkeypatch.setattr(limits, "MAX_COVARIANCES", 20)
    post = gm.bayes(X, Y, **options)
    own = options | ({"noise_std": post.noise_std[2]} if options else {})
    alone = gm.bayes(X, Y[:, 2], **own)
    assert post._distribution.basis.shape == (4, 4, 1)
    assert_allclose([post.lower[:, 2], post.std[:, 2]], [alone.lower, alone.std])
    assert_allclose(post.log_evidence[2], alone.log_evidence)
    with pytest.raises(ValueError, match="read std"):
        _ = post.cov
