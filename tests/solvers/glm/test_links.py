"""Every sensible pair of a family and a link, and the links whose range has an end."""

import jax
import mpmath as mp
import numpy as np
import pytest
import statsmodels.api as sm
from exact_glm import minimiser, slopes
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import gramian as gm
from gramian._core.family import FAMILIES
from gramian._models.glm.options import FamilyOptions

pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.DomainWarning",
    "ignore:.*(uneven|overdispersed):gramian.FitWarning",
)
F, L = sm.families, sm.families.links
PEERS = {
    "binomial": F.Binomial,
    "poisson": F.Poisson,
    "negative_binomial": lambda link: F.NegativeBinomial(link, alpha=0.5),
    "gamma": F.Gamma,
    "tweedie": lambda link: F.Tweedie(link, var_power=1.5),
    "gaussian": F.Gaussian,
}
LINKS = {
    "logit": L.Logit,
    "probit": L.Probit,
    "cloglog": L.CLogLog,
    "log": L.Log,
    "identity": L.Identity,
    "inverse": L.InversePower,
}
PAIRS = [(family, link.name) for family in PEERS for link in FAMILIES[family].links]
X = np.random.default_rng(0).random((150, 2))
A = sm.add_constant(X)


def theta_of(family):
    return 2 if family == "negative_binomial" else None


def response(family, low=0.2, high=0.6):
    rng, mean = np.random.default_rng(1), low + (high - low) * X @ [0.7, 0.3]
    if family == "binomial":
        return (rng.random(150) < mean) * 1.0
    amounts = 10 * mean * rng.gamma(2, 0.5, 150)
    return amounts if family in ("gamma", "gaussian") else rng.poisson(amounts) * 1.0


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_each_pair_equals_statsmodels(family, link):
    y, offset = response(family), np.sin(np.arange(150)) / 100
    fit = gm.glm(X, y, family, link=link, offset=offset, theta=theta_of(family))
    peer = sm.GLM(y, A, PEERS[family](LINKS[link]()), offset)
    theirs = peer.fit([LINKS[link]()(y.mean()), 0, 0], tol=1e-13, tol_criterion="params")
    assert (fit.status, fit.family, fit.link) == (gm.Status.OK, family, link)
    assert_allclose([fit.intercept, *fit.coef], theirs.params, rtol=1e-7)

    table = gm.infer(fit, X, y, offset=offset)
    assert_allclose(table.stderr, theirs.bse[1:], rtol=1e-7)
    assert_allclose([table.deviance, table.dispersion], [theirs.deviance, theirs.scale], rtol=1e-8)
    assert f"link {link}" in str(table)
    bread, scores = np.linalg.inv(peer.hessian(theirs.params)), peer.score_obs(theirs.params)
    robust = gm.infer(fit, X, y, offset=offset, cov_type="HC0")
    assert_allclose(robust.stderr, np.linalg.norm(scores @ bread, axis=0)[1:], rtol=1e-6)

    band, expected = gm.predictive(table, X[:9], offset=0), theirs.get_prediction(A[:9], offset=0)
    assert_allclose([band.mean, band.mean_std], [expected.predicted, expected.se], rtol=1e-6)
    assert (band.mean_lower < band.mean).all()
    assert (band.mean < band.mean_upper).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
@mp.workdps(400)
def test_a_binomial_keeps_its_digits_in_the_tails(link):
    family = FamilyOptions("binomial", link=link).family()
    etas = {"probit": [-1e9, -50, -30, 12], "cloglog": [-300, -30, -3.6, -3.4, 5]}
    for eta in etas.get(link, [-300, -30, -1e-9]):
        for y in (0.0, 1.0):
            ours = [
                f(np.array([eta * 1.0]), np.array([y]))[0] / 2
                for f in (family.gradient, family.curvature)
            ]
            exact = np.array(slopes("binomial", link, eta, y), float)
            assert_allclose(ours, exact, rtol=1e-9, atol=1e-250)


@pytest.mark.parametrize(
    ("family", "link", "low", "high"),
    [
        ("binomial", "log", -0.5, 1.5),
        ("binomial", "identity", -0.5, 1.5),
        ("poisson", "identity", -0.4, 1),
    ],
)
def test_a_maximum_on_the_boundary_is_found_and_said(family, link, low, high):
    mean = np.maximum(low + (high - low) * X[:, 0], 0)
    rng = np.random.default_rng(2)
    y = (rng.random(150) < mean if family == "binomial" else rng.poisson(9 * mean)) * 1.0
    with pytest.warns(gm.FitWarning, match=f"on the boundary, where the {link} link"):
        fit = gm.glm(X, y, family, link=link)
    assert fit.status == gm.Status.NOT_CONVERGED
    peer, ends = PEERS[family](LINKS[link]()), {"log": (-99, 0), "identity": (0, 1)}[link]
    ends = ends if family == "binomial" else (0, 99)
    best = minimize(
        lambda b: (
            peer.deviance(y, peer.fitted(np.clip(A @ b, ends[0] + 1e-12, ends[1] - 1e-12))) / 150
        ),
        [LINKS[link]()(y.mean()), 0, 0],
        constraints={"type": "ineq", "fun": lambda b: np.r_[A @ b - ends[0], ends[1] - A @ b]},
        tol=1e-13,
    )
    assert_allclose([fit.intercept, *fit.coef], best.x, atol=1e-4)
    far = gm.predict(fit, [[-50, 0], [50, 0]])
    assert far.min() >= 0
    assert far.max() <= 1 or family == "poisson"
    with pytest.raises(ValueError, match="boundary"):
        gm.infer(fit, X, y)


@pytest.mark.parametrize(
    ("family", "link"), [("gamma", "inverse"), ("poisson", "identity"), ("gaussian", "log")]
)
def test_a_start_outside_the_range_is_no_obstacle(family, link):
    y, units = response(family), 1 if family == "poisson" else 1e-9
    fit = gm.glm(X, y * units, family, link=link)
    scale = {"inverse": 1 / units, "identity": units, "log": 1}[link]
    shifted = gm.glm(A, y * units, family, link=link, fit_intercept=False, offset=-scale * X[:, 0])
    assert shifted.status == gm.Status.OK
    assert_allclose(shifted.coef, [fit.intercept, fit.coef[0] + scale, fit.coef[1]], rtol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_path_takes_a_link_whose_curvature_can_be_negative(l1_ratio):
    y = response("gamma")
    path = gm.path(X, y, [0.01, 0.001], l1_ratio, family="gamma", link="identity", tol=1e-12)
    for fit in path[0], path[1]:
        assert_allclose([fit.intercept, *fit.coef], minimiser(fit, X, y), rtol=1e-8)


def test_laplace_takes_the_observed_curvature():
    y, peer = response("negative_binomial"), PEERS["negative_binomial"](L.Identity())
    post = gm.bayes(X, y, family="negative_binomial", theta=2, link="identity", prior_cov=4)
    mode, model = np.r_[post.intercept, post.coef], sm.GLM(y, A, peer)
    assert_allclose(model.score(mode, scale=1), [0, *post.coef / 4], atol=1e-8)
    cov = np.linalg.inv(np.diag([0, 0.25, 0.25]) - model.hessian(mode, scale=1))
    assert_allclose(post.cov, cov[1:, 1:], rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", "log"), pytest.param("gaussian", "inverse", marks=pytest.mark.slow)],
)
def test_descent_reaches_the_same_fit(family, link):
    y = response(family)
    run = gm.descend(X, y, epochs=20_000, loss=family, link=link)
    assert (run.status, run.link) == (gm.Status.OK, link)
    assert_allclose(gm.predict(run, X), gm.predict(gm.glm(X, y, family, link=link), X), rtol=1e-5)


@pytest.mark.slow
def test_derivatives_take_the_observed_curvature():
    y, along = response("gamma"), np.cos(np.arange(150))

    def slope(t):
        return gm.glm(X, y * (1 + t * along), "gamma", link="identity").coef[0]

    with jax.enable_x64(True):
        assert_allclose(jax.grad(slope)(0.0), (slope(1e-5) - slope(-1e-5)) / 2e-5, rtol=1e-6)


def test_a_link_is_printed_and_saved(tmp_path):
    y = response("binomial")
    gm.save(fit := gm.glm(X, y, link="cloglog"), tmp_path / "fit")
    loaded = gm.load(tmp_path / "fit")
    assert "link='cloglog'" in repr(loaded)
    assert_allclose(gm.predict(loaded, X), 1 - np.exp(-np.exp(X @ fit.coef + fit.intercept)))
    named = gm.glm(X, y, "probit")
    assert (named.family, named.link) == ("probit", "probit")
    assert_allclose(named.coef, gm.glm(X, y, link="probit").coef, rtol=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y: gm.glm(X, y, "poisson", link="logit"), "logit link does not suit the poisson"),
        (lambda y: gm.glm(X, y, "multinomial", link="probit"), "which takes 'logit'"),
        (lambda y: gm.path(X, y, family="probit", link="log"), "log link does not suit the probit"),
        (lambda y: gm.glm(X, y, link="sqrt"), "link must be one of"),
        (lambda y: gm.bayes(X, y, link="log"), "gaussian family with the log link"),
        (lambda y: gm.descend(X, y, loss="huber", link="log"), "link is for a loss that is a"),
        (lambda y: gm.descend(X, y, loss="binomial", link="log", fit_intercept=False), "an init"),
    ],
)
def test_senseless_links_are_refused_by_name(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(response("binomial"))
