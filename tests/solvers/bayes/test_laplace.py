"""A Gaussian prior on a GLM, against Laplace's approximation written out."""

import dask.dataframe as dd
import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from support import compilations

import gramian as gm

_spector = sm.datasets.spector.load_pandas()
X, y = _spector.exog.to_numpy(float), _spector.endog.to_numpy(float)
COV = np.array([[2, 0.05, 0.3], [0.05, 0.1, 0], [0.3, 0, 1]])
MEAN, OFFSET, COUNTS = np.array([0.5, 0, -0.2]), np.cos(np.arange(32)), y * 3 + np.arange(32) % 3
DENSITIES = {
    "binomial": lambda eta: stats.bernoulli.logpmf(y, special.expit(eta)),
    "probit": lambda eta: stats.bernoulli.logpmf(y, special.ndtr(eta)),
    "poisson": lambda eta: stats.poisson.logpmf(COUNTS, np.exp(eta)),
    "negative_binomial": lambda eta: stats.nbinom.logpmf(COUNTS, 3, 3 / (3 + np.exp(eta))),
}


def check_laplace(log_joint, mode, log_evidence):
    """The covariance at the mode, by differences."""
    steps = 1e-4 * np.eye(len(mode))

    def slope(at):
        return np.array([log_joint(at + h) - log_joint(at - h) for h in steps]) / 2e-4

    cov = np.linalg.inv([(slope(mode - h) - slope(mode + h)) / 2e-4 for h in steps])
    assert slope(mode) @ cov @ slope(mode) < 1e-9
    volume = np.linalg.slogdet(2 * np.pi * cov)[1] / 2
    assert_allclose(log_evidence, log_joint(mode) + volume, atol=1e-3)
    return cov


@pytest.mark.parametrize("family", DENSITIES)
def test_the_mode_the_curvature_and_the_evidence(family):
    response = y if family in ("binomial", "probit") else COUNTS
    options = {"family": family, "theta": 3 if family == "negative_binomial" else None}
    Z, weights = X - [3, 20, 0], 1.0 + np.arange(32) % 2
    with compilations() as compiled:
        post = gm.bayes(
            Z, response, prior_mean=MEAN, prior_cov=COV, offset=OFFSET, weights=weights, **options
        )

    def log_joint(at):
        prior = stats.multivariate_normal.logpdf(at[1:], MEAN, COV)
        return weights @ DENSITIES[family](at[0] + Z @ at[1:] + OFFSET) + prior

    cov = check_laplace(log_joint, np.r_[post.intercept, post.coef], post.log_evidence)
    assert compiled == []
    assert post.status == gm.Status.OK
    assert_allclose(post.cov, cov[1:, 1:], rtol=1e-3, atol=1e-6)
    assert_allclose(post.intercept_std, cov[0, 0] ** 0.5, rtol=1e-4)


def test_a_multinomial_and_its_draws():
    Z, labels = X - [3, 20, 0], (COUNTS // 2).astype(int)
    post = gm.bayes(Z, labels, family="multinomial", prior_cov=COV)

    def log_joint(at):
        coef = at[2:].reshape(3, 3)
        fitted = special.log_softmax(Z @ coef + np.r_[0, at[:2]], 1)[np.arange(32), labels]
        return fitted.sum() + stats.multivariate_normal.logpdf(coef.T, None, COV).sum()

    mode = np.r_[post.intercept[1:] - post.intercept[0], post.coef.ravel()]
    cov = check_laplace(log_joint, mode, post.log_evidence)
    assert_allclose(post.std.ravel(), np.diag(cov)[2:] ** 0.5, rtol=1e-4)
    coef, intercept = gm.sample(post, 40_000)
    draws = np.c_[intercept[:, 1:] - intercept[:, :1], coef.reshape(-1, 9)]
    assert_allclose(np.corrcoef(draws.T), cov / np.sqrt(np.outer(*[np.diag(cov)] * 2)), atol=0.03)
    assert_allclose(intercept.std(0), post.intercept_std, rtol=0.02)
    assert_allclose(intercept.sum(1), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        (y, {"family": "binomial", "penalty_factor": [1, 2, 0]}),
        (np.arange(32) % 2, {"family": "probit"}),
        (COUNTS // 2, {"family": "multinomial"}),
    ],
)
def test_a_learnt_scale_is_integrated_out_in_any_units(response, options):
    scales = np.exp(np.arange(-7, 4, 0.5))
    given = [gm.bayes(X, response, prior_scale=s, standardize=True, **options) for s in scales]
    mass = np.exp([one.log_evidence for one in given]) * stats.t.pdf(scales, 3) * scales
    share, means = mass / mass.sum(), np.array([one.coef for one in given])
    mean = np.tensordot(share, means, 1)
    variance = np.tensordot(share, [one.std**2 for one in given] + (means - mean) ** 2, 1)
    units = np.array([1e-4, 1e5, 1])
    post = gm.bayes(X * units, response, **options)
    assert_allclose(((post.coef.T * units).T - mean) / variance**0.5, 0, atol=0.01)
    assert_allclose((post.std.T * units).T, variance**0.5, rtol=0.01)
    assert_allclose(post.log_evidence, np.log(mass.sum()), atol=0.01)
    assert post.status == gm.Status.OK
    assert given[0].prior_scale is None


def test_the_mode_under_a_given_scale_is_ridge():
    post = gm.bayes(X, y, family="binomial", prior_scale=0.5)
    assert_allclose(post.coef, gm.glm(X, y, lam=4 / 32).coef)


def test_a_flat_prior_gives_the_standard_errors():
    post = gm.bayes(X, y, family="binomial", prior_cov=np.inf)
    inference = gm.infer(gm.glm(X, y), X, y)
    assert_allclose(post.lower, inference.lower)
    assert_allclose(gm.predictive(post, X).mean_upper, gm.predictive(inference, X).mean_upper)


@pytest.mark.parametrize("source", ["stream", "dask"])
def test_every_source_gives_the_same(source):
    frame = _spector.exog.assign(y=np.where(y, "pass", "fail"))
    parts = [frame[:9], frame[9:]] if source == "stream" else dd.from_pandas(frame, 2)
    options = {"prior_cov": COV} if source == "dask" else {}
    a, b = (gm.bayes(rows, "y", family="binomial", **options) for rows in (frame, parts))
    assert_allclose(a.cov, b.cov, rtol=1e-6)
    assert b.classes == ("fail", "pass")
    assert b.names == ("GPA", "TUCE", "PSI")


@pytest.mark.slow
def test_under_jit_derivatives_follow_the_learnt_scale():
    def measure(weights):
        post = gm.bayes(X, y, family="binomial", weights=weights)
        return post.prior_scale + post.std.sum() + post.log_evidence

    weights = np.ones(32)
    with jax.enable_x64(True):
        value, slope = jax.jit(lambda w: jax.jvp(measure, (w,), (OFFSET,)))(weights)
    assert_allclose(value, measure(weights), rtol=1e-5)
    step = measure(weights + 0.02 * OFFSET) - measure(weights - 0.02 * OFFSET)
    assert_allclose(slope, step / 0.04, rtol=5e-3)


def test_what_has_no_answer_says_so():
    separated = X[:, 0] > 3
    assert gm.bayes(X, separated, family="binomial", prior_cov=1).status == gm.Status.OK
    with pytest.warns(gm.FitWarning, match="no posterior"):
        assert np.isnan(gm.bayes(X, separated, family="binomial", prior_cov=np.inf).std).all()
    post = gm.bayes(X, separated, family="binomial")
    assert post.status == gm.Status.OK
    with pytest.raises(TypeError, match="cannot be updated"):
        gm.update(post, X, y)
    with pytest.raises(ValueError, match="gamma family"):
        gm.bayes(X, y + 1, family="gamma")
    with pytest.raises(ValueError, match="mean zero"):
        gm.bayes(X, y, family="multinomial", prior_mean=1)
    with pytest.raises(TypeError, match="noise_std"):
        gm.bayes(X, y, family="binomial", noise_std=1)


def test_weights_that_count_copies_are_not_taken_for_overdispersion():
    copies = np.full(32, 9)
    post = gm.bayes(X, y, family="binomial", prior_cov=1, weights=copies)
    assert post.status == gm.Status.OK
    with pytest.warns(gm.FitWarning, match="overdispersed"):
        gm.bayes(X, 0.9 * y, family="binomial", prior_cov=1, weights=10 * copies)
