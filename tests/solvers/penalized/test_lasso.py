import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet
from support import D, problem, product_precisions, reference_file, seeds, some_weights

import gramian as gm

# Newton steps alone; proximal steps first; working sets. The last is the gasoline data's shape.
FEW, TALL, WIDE = {"n": 60, "p": 4}, {"n": 60, "p": 40}, {"n": 60, "p": 401}
shapes = pytest.mark.parametrize("shape", [FEW, TALL, WIDE], ids=["few", "tall", "wide"])


def violation(X, y, coef, intercept, lam, l1_ratio=1.0, weights=None, factor=1.0, scale=1.0):
    """The largest breach of the optimality conditions, per unit of column and of response."""
    share = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    residual = share * (y - X @ coef - intercept)
    pull = residual @ X - lam * (1 - l1_ratio) * factor * scale**2 * coef
    l1 = lam * l1_ratio * factor * scale
    breach = np.where(coef == 0, np.abs(pull) - l1, np.abs(pull - l1 * np.sign(coef)))
    return (breach / X.std(0)).max() / y.std()


def objective(X, y, fit, lam, l1_ratio, factor=1.0):
    terms = 2 * l1_ratio * np.abs(fit.coef) + (1 - l1_ratio) * fit.coef**2
    return np.mean((y - X @ fit.coef - fit.intercept) ** 2) + lam * (factor * terms).sum()


def lasso_gaps(X, y, path):
    """Primal less dual, over the null objective, from the definitions."""
    X, y = X - X.mean(0), y - y.mean()
    residual = y - path.coef @ X.T
    primal = (residual**2).mean(1) + 2 * path.lams * np.abs(path.coef).sum(1)
    shrink = np.minimum(1, len(y) * path.lams / np.abs(residual @ X).max(1))
    return (primal - y.var() + ((y - shrink[:, None] * residual) ** 2).mean(1)) / y.var()


@shapes
@given(seeds, st.floats(0.003, 3), st.sampled_from([1, 0.5, 0.05]), st.booleans(), st.booleans())
def test_optimality_conditions_hold(shape, seed, lam, l1_ratio, standardize, free):
    X, y = problem(seed, **shape)
    weights = some_weights(seed)
    factor = np.random.default_rng(seed).uniform(0.5, 2, shape["p"])
    factor[:2] *= not free
    options = {"weights": weights, "standardize": standardize, "penalty_factor": factor}
    fit = gm.elastic_net(X, y, lam, l1_ratio, tol=1e-12, **options)
    scale = np.cov(X.T, aweights=weights, ddof=0).diagonal() ** 0.5 if standardize else 1
    assert violation(X, y, fit.coef, fit.intercept, lam, l1_ratio, weights, factor, scale) < 1e-6
    assert weights @ (y - X @ fit.coef - fit.intercept) == pytest.approx(0, abs=1e-9)
    assert fit.gap <= 1e-12


@shapes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_matches_scikit_learn_with_the_same_zeros(shape, l1_ratio):
    X, y = problem(**shape)
    peer = ElasticNet(alpha=1.0, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**5).fit(X, y)
    fit = gm.elastic_net(X, y, 1.0, l1_ratio, tol=0)
    np.testing.assert_allclose(fit.coef, peer.coef_, atol=1e-8)
    np.testing.assert_array_equal(fit.coef == 0, peer.coef_ == 0)


@pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])
@pytest.mark.parametrize(("l1_ratio", "n_free"), [(1.0, 0), (0.3, 0), (1.0, 2), (0.3, 2)])
def test_an_unfinished_fit_says_so_and_its_gap_bounds_its_error(shape, l1_ratio, n_free):
    X, y = problem(**shape)
    factor = 1.0 * (np.arange(shape["p"]) >= n_free)
    best = gm.elastic_net(X, y, 0.02, l1_ratio, penalty_factor=factor, tol=1e-12)
    with pytest.warns(gm.FitWarning, match="duality gap"):
        fit = gm.elastic_net(X, y, 0.02, l1_ratio, penalty_factor=factor, max_iter=1)
    assert fit.status is gm.Status.NOT_CONVERGED
    assert fit.iterations == 1 < best.iterations
    reached, least = (objective(X, y, f, 0.02, l1_ratio, factor) for f in (fit, best))
    assert 0 < reached - least <= fit.gap * y.var()


def gasoline():
    file = reference_file("gasoline.csv")
    table = np.loadtxt(file, delimiter=",", skiprows=1, usecols=range(1, 403))
    return table[:, 1:], table[:, 0]


@pytest.mark.parametrize("smallest", [1e-6, 1e-9])
def test_gasoline_converges_down_to_interpolation(smallest):
    X, y = gasoline()
    path = gm.path(X, y, gm.path(X, y).lams[0] * np.geomspace(1, smallest, 100))
    assert (path.status == gm.Status.OK).all()
    assert lasso_gaps(X, y, path).max() <= 1e-6


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("from_moments", [False, True])
def test_whole_path_converges_on_gasoline(standardize, from_moments):
    X, y = gasoline()
    path = gm.path(*((gm.moments(X, y),) if from_moments else (X, y)), standardize=standardize)
    assert (path.status == gm.Status.OK).all()
    scale = X.std(0) if standardize else 1
    scaled = gm.Path(**vars(path) | {"coef": path.coef * scale})
    np.testing.assert_allclose(path.gap, lasso_gaps(X / scale, y, scaled), atol=1e-11)
    assert path.gap.max() <= 1e-6


@pytest.mark.parametrize("shape", [FEW, WIDE], ids=["few", "wide"])
def test_default_grid_starts_where_the_first_penalised_feature_enters(shape):
    X, y = problem(**shape)
    path = gm.path(X, y, l1_ratio=0.5, penalty_factor=1.0 * (np.arange(shape["p"]) > 0))
    residual = y - np.polyval(np.polyfit(X[:, 0], y, 1), X[:, 0])
    assert path.lams[0] == pytest.approx(np.abs(residual @ X).max() / 60 / 0.5)
    assert path.lams[-1] / path.lams[0] == pytest.approx(1e-3 if shape is FEW else 1e-2)
    assert np.flatnonzero(path.coef[0]).tolist() == [0]
    assert path.coef[1, 1:].any()


@pytest.mark.parametrize(
    ("n", "p", "family"), [(60, 4, "gaussian"), (40, 70, "gaussian"), (200, 6, "binomial")]
)
def test_rounding_lets_no_feature_in_beside_the_free_ones(n, p, family):
    rng = np.random.default_rng(0)
    for _ in range(8):
        X = rng.normal(size=(n, p)).cumsum(1)
        y = X[:, 3] - X[:, 1] + 2 * rng.normal(size=n)
        y = y if family == "gaussian" else y > 0
        path = gm.path(X, y, family=family, penalty_factor=1.0 * (np.arange(p) > 1))
        assert np.flatnonzero(path.coef[0]).tolist() == [0, 1]


def test_default_grid_counts_the_weights():
    assert gm.path(*D, weights=[1, 2, 0, 3]).lams[0] == pytest.approx(85 / 36, rel=1e-14)


@shapes
def test_a_constant_response_gives_zero_slopes(shape):
    path = gm.path(problem(**shape)[0], np.full(60, 5.0))
    assert not path.coef.any()
    assert (path.intercept == 5).all()
    assert (path.lams > 0).all()
    assert (path.status == gm.Status.OK).all()


@pytest.mark.parametrize(
    "shape", [TALL, pytest.param(WIDE, marks=pytest.mark.slow)], ids=["tall", "wide"]
)
def test_responses_and_penalties_in_any_order_are_fitted_each_on_its_own(shape):
    X, y = problem(k=2, **shape)
    y[:, 1] *= 10
    lams = np.random.default_rng(0).permutation(np.geomspace(30, 0.1, 19))
    path = gm.path(X, y, lams, fit_intercept=False, tol=1e-12)
    assert path.coef.shape == (19, shape["p"], 2)
    assert not path.intercept.any()
    for i, k in np.ndindex(19, 2):
        assert violation(X, y[:, k], path.coef[i, :, k], 0, lams[i]) < 1e-9


@shapes
@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_change_nothing_under_standardize(shape, unit):
    X, y = problem(**shape)
    columns = np.logspace(-20, 20, shape["p"])
    plain = gm.lasso(X, y, 0.2, standardize=True, tol=1e-12)
    fit = gm.lasso(X * columns, y * unit, 0.2 * unit, standardize=True, tol=1e-12)
    np.testing.assert_allclose(fit.coef * columns / unit, plain.coef, atol=1e-8)


@shapes
def test_repeated_and_constant_columns(shape):
    X, y = problem(**shape)
    X[:, 1], X[:, 2] = X[:, 0], 3.0
    path = gm.path(X, y + 20 * X[:, 0])
    assert lasso_gaps(X, y + 20 * X[:, 0], path).max() <= 1e-6
    assert not path.coef[:, 2].any()


def test_a_new_penalty_option_or_row_count_does_not_compile_again():
    X, y = problem()
    gm.lasso(X, y, 0.1)
    with jax.no_tracing(True):
        gm.elastic_net(X[:41], y[:41], 0.2, 0.3, standardize=True, tol=1e-3, max_iter=9)


def test_main_parameters_follow_moments():
    m = gm.moments(*D)
    assert gm.lasso(m, 0.75).coef == pytest.approx([0.8])
    assert gm.elastic_net(m, 1.5, 0.5).coef == pytest.approx([0.5])
    assert gm.path(m, [0.75]).coef[0] == pytest.approx([0.8])
    assert gm.path(m, [1.5], 0.5).coef[0] == pytest.approx([0.5])


def test_path_as_a_table():
    frame = gm.path(*D, [0.75]).to_frame()
    assert frame.loc[0, ["lam", "coef[0]"]].tolist() == pytest.approx([0.75, 0.8])
    assert frame["status"].tolist() == ["OK"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gm.lasso(*D, -1), ValueError, "lam must be non-negative, but it is -1"),
        (lambda: gm.ridge(*D), TypeError, "lam is missing"),
        (lambda: gm.ridge(*D, [1, 2]), ValueError, "lam must be a number"),
        (lambda: gm.elastic_net(*D, 1), TypeError, "l1_ratio is missing"),
        (lambda: gm.elastic_net(*D, 1, 2), ValueError, "l1_ratio must be at most 1"),
        (lambda: gm.path(*D, []), ValueError, "lams is empty"),
        (lambda: gm.path(*D, [1, np.nan]), ValueError, r"lams\[1\] is nan"),
        (lambda: gm.lasso(*D, 1, penalty_factor=[1, 1]), ValueError, "2 values but X has 1"),
        (lambda: gm.lasso(*D, 1, penalty_factor=[-1]), ValueError, "must be non-negative"),
        (lambda: gm.lasso(*D, 1, tol=-1), ValueError, "tol must be non-negative"),
        (lambda: gm.lasso(*D, 1, max_iter=0), ValueError, "max_iter must be at least 1"),
    ],
)
def test_bad_options_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "shape", [FEW, pytest.param({"n": 12, "p": 30}, marks=pytest.mark.slow)], ids=["few", "wide"]
)
def test_derivatives_match_finite_differences(shape):
    def loss(X, y, lam, l1_ratio):
        fit = gm.elastic_net(X, y, lam, l1_ratio, standardize=True, tol=0)
        return (fit.coef**3).sum() + fit.intercept

    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(loss, (0, 1, 2, 3)))
        for l1_ratio in (0.1, 0.999):  # a support larger than the rows, and one smaller
            args = (*problem(**shape), 0.4, l1_ratio)
            for i, slope in enumerate(gradient(*args)):
                step = 1e-6 * rng.standard_normal(slope.shape)
                up, down = (loss(*args[:i], args[i] + s, *args[i + 1 :]) for s in (step, -step))
                assert np.sum(np.asarray(slope) * step) == pytest.approx((up - down) / 2, rel=1e-5)


def test_gradient_steps_on_held_out_loss_find_the_best_penalty():
    X = problem()[0]
    y = 2 * X[:, 0] + 3 * np.random.default_rng(1).standard_normal(60)
    with jax.enable_x64(True):
        train, test = gm.moments(X[:20], y[:20]), (X[20:], y[20:])

        @jax.jit
        def held_out(log_lam):
            return jax.jvp(lambda t: gm.mse(gm.lasso(train, jnp.exp(t)), *test), (log_lam,), (1.0,))

        log_lam = np.log(2.0)
        first = held_out(log_lam)[0]
        for _ in range(500):
            loss, slope = map(np.float64, held_out(log_lam))
            log_lam = log_lam - 0.1 * slope
    path = gm.path(X[:20], y[:20])
    on_grid = ((path.coef @ test[0].T + path.intercept[:, None] - test[1]) ** 2).mean(1)
    assert loss <= on_grid.min() * (1 + 1e-3) < float(first)


@pytest.mark.heavy
@pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])
@pytest.mark.slow
def test_float32_under_vmap(shape):
    X, y = problem(**shape)
    fits = jax.vmap(lambda lam: gm.lasso(X, y, lam))(jnp.array([1.0, -1, jnp.nan]))
    assert fits.coef.dtype == jnp.float32
    assert fits.status.tolist() == [gm.Status.OK, *2 * [gm.Status.NONFINITE_INPUT]]
    assert violation(X, y, np.array(fits.coef[0]), float(fits.intercept[0]), 1.0) < 2e-5


@pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])
def test_products_keep_full_precision(shape):
    X, y = map(jnp.asarray, problem(**shape))
    slope = jax.grad(lambda X, lam: gm.lasso(X, y, lam).coef.sum(), (0, 1))
    assert product_precisions(slope, X, 0.1) == {"HIGHEST"}


def test_wide_fits_form_no_square_matrix():
    X, y = map(jnp.asarray, problem(**WIDE))
    for l1_ratio in (0.0, 0.5):
        slope = jax.grad(lambda X, r=l1_ratio: gm.elastic_net(X, y, 0.1, r).coef.sum())
        program = str(jax.make_jaxpr(slope)(X))
        assert "[401,60]" in program
        assert "401,401]" not in program


@pytest.mark.parametrize("seed", range(4))
def test_more_features_may_try_to_enter_than_there_are_rows(seed):
    rng = np.random.default_rng(seed)
    X, y, w = rng.normal(size=(8, 20)), rng.normal(size=8), rng.uniform(0.2, 4, 8)
    for lam in np.geomspace(1, 1e-3, 10):
        fit = gm.lasso(X, y, lam, weights=w, penalty_factor=np.arange(20) > 0)
        assert fit.status == gm.Status.OK
        assert fit.iterations < 50
