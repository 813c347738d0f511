import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from exact import conditioned, stderrs, values
from numpy.testing import assert_allclose
from support import D, problem, reference_file, some_weights

import gramian as gm


def inferred(X, y, weights=None, fit_intercept=True, **options):
    fit = gm.ols(X, y, weights=weights, fit_intercept=fit_intercept)
    return gm.infer(fit, X, y, weights=weights, **options)


def by_statsmodels(X, y, w, intercept=True, cov_type="classical"):
    """On the rows that count, with weights of mean 1."""
    X, y, w = X[w > 0], y[w > 0], w[w > 0]
    model = sm.WLS(y, sm.add_constant(X) if intercept else X, w / w.mean())
    return model.fit(cov_type=cov_type.replace("classical", "nonrobust"), use_t=True)


def test_the_prostate_table():
    table = pd.read_csv(reference_file("prostate.data"), sep="\t", index_col=0)
    train, y = table.pop("train") == "T", table.pop("lpsa")
    X = (table - table.mean()) / table.std()
    found = inferred(X[train], y[train])
    coef = [2464933, 679528, 263053, -141465, 210147, 305201, -288493, -21305, 266956]
    stderr = [89315, 126629, 95628, 101342, 102219, 123600, 154529, 145247, 153614]
    assert_allclose(1e6 * values(found), coef, atol=0.5)
    assert_allclose(1e6 * stderrs(found), stderr, atol=0.5)
    assert round(found.rss, 2) == 29.43
    assert round(gm.mse(found, X[~train], y[~train]), 3) == 0.521
    assert str(found).splitlines()[5].split()[:5] == [
        "lcavol",
        "0.679528",
        "0.1266",
        "5.37",
        "1.47e-06",
    ]


@pytest.mark.parametrize("cov_type", ["classical", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize(("n", "intercept"), [(60, True), (60, False), (20_000, True)])
def test_agrees_with_statsmodels(cov_type, n, intercept):
    (X, y), w = problem(n=n, noise=n**0.5 / 2), some_weights(n=n)
    ours = inferred(X, y, w, intercept, cov_type=cov_type, level=0.9)
    theirs = by_statsmodels(X, y, w, intercept, cov_type)
    lower, upper = theirs.conf_int(0.1).T
    columns = {"stderr": theirs.bse, "tvalue": theirs.tvalues, "pvalue": theirs.pvalues}
    for name, column in (columns | {"lower": lower, "upper": upper}).items():
        found = np.append(getattr(ours, f"intercept_{name}"), getattr(ours, name))
        assert_allclose(found[1 - intercept :], column, rtol=1e-9, err_msg=name)
    expected = {
        "cov": theirs.cov_params()[-4:, -4:],
        "r2": theirs.rsquared,
        "adjusted_r2": theirs.rsquared_adj,
        "fvalue": theirs.fvalue,
        "f_pvalue": theirs.f_pvalue,
        "rss": theirs.ssr,
        "dof": theirs.df_resid,
        "log_likelihood": theirs.llf,
        "aic": theirs.aic + 2,  # statsmodels does not count σ
        "bic": theirs.bic + np.log(theirs.nobs),
    }
    for name, value in expected.items():
        assert_allclose(getattr(ours, name), value, rtol=1e-9, err_msg=name)

    new = problem(1)[0]
    at = gm.predictive(ours, new, level=0.8)
    frame = theirs.get_prediction(sm.add_constant(new) if intercept else new).summary_frame(0.2)
    found = [at.mean, at.mean_std, at.mean_lower, at.mean_upper, at.lower, at.upper]
    assert_allclose(found, frame.T, rtol=1e-8)


def test_influence_agrees_with_statsmodels():
    (X, y), w = problem(), some_weights()
    ours = gm.influence(gm.ols(X, y, weights=w), X, y, weights=w)
    kept, root = w > 0, np.sqrt(w[w > 0])
    theirs = sm.OLS(root * y[kept], root[:, None] * sm.add_constant(X[kept])).fit().get_influence()
    assert_allclose(ours.leverage[kept], theirs.hat_matrix_diag)
    assert_allclose(ours.residual[kept] * root, theirs.resid)
    assert_allclose(ours.standardized_residual[kept], theirs.resid_studentized_internal)
    assert_allclose(ours.cooks_distance[kept], theirs.cooks_distance[0])
    assert not ours.cooks_distance[~kept].any()


def test_several_responses_equal_one_at_a_time():
    X, y = problem(k=2)
    both, second = inferred(X, y, cov_type="HC3"), inferred(X, y[:, 1], cov_type="HC3")
    for name in ("stderr", "pvalue", "cov", "f_pvalue", "aic", "intercept_lower"):
        assert_allclose(getattr(both, name)[..., 1], getattr(second, name))
    assert str(both).endswith("Response 1\n" + str(second).split("\n", 3)[3])


@pytest.mark.parametrize("summarise", [gm.moments, gm.qr_factor])
def test_classical_inference_from_a_summary(summarise):
    (X, y), w = problem(), some_weights()
    summary, expected = summarise(X, y, weights=w), inferred(X, y, w)
    found = gm.infer(gm.ols(summary), summary)
    assert_allclose([*found.stderr, found.aic], [*expected.stderr, expected.aic], rtol=1e-11)
    with pytest.raises(TypeError, match="'HC1' needs the rows"):
        gm.infer(gm.ols(summary), summary, cov_type="HC1")


def test_likelihood_conventions():
    found = inferred(*D)
    assert_allclose(found.noise_std_mle**2, 1.05)
    assert_allclose([found.log_likelihood, found.aic], [-5.773334, 17.546669], atol=5e-7)


def test_tiny_p_values_keep_their_digits():
    found = inferred(*problem(noise=1e-4))
    exact = [
        mpmath.betainc(27.5, 0.5, 0, 55 / (55 + t * t), regularized=True) for t in found.tvalue
    ]
    assert found.pvalue.min() < 1e-200
    assert_allclose(found.pvalue, np.array(exact, float), rtol=1e-11)


def test_doubtful_inference_warns():
    with pytest.warns(gm.FitWarning, match="leave none to measure the noise"):
        assert np.isnan(inferred([0, 1], [1, 3]).stderr).all()
    with pytest.warns(gm.FitWarning, match="leverage 1"):
        inferred([0, 0, 0, 1], D[1], cov_type="HC3")
    with pytest.warns(gm.FitWarning, match="condition number"):
        assert inferred(*conditioned(0, 1e10, 1)).status is gm.Status.ILL_CONDITIONED
    m = gm.moments(*problem(noise=1e-7))
    with pytest.warns(gm.FitWarning, match="too near perfect"):
        gm.infer(gm.ols(m), m)


def test_dependent_columns_cost_no_degrees_of_freedom():
    X, y = problem()
    X[:, 3] = X[:, 0]
    with pytest.warns(gm.FitWarning, match="dependent"):
        found = inferred(X, y, cov_type="HC1")
    theirs = by_statsmodels(X[:, :3], y, np.ones(60), cov_type="HC1")
    assert (found.status, found.dof) == (gm.Status.RANK_DEFICIENT, 56)
    assert_allclose([*found.stderr[1:3], found.fvalue], [*theirs.bse[2:], theirs.fvalue])


def test_the_table_shows_names_as_text():
    frame = pd.DataFrame({"\x1b[2J\n": D[0]})
    assert "\\x1b[2J\\n " in str(inferred(frame, D[1]))


def test_misuse_is_refused():
    X, y = problem()
    fit = gm.ols(X, y)
    with pytest.raises(ValueError, match="not the least-squares fit of these data"):
        gm.infer(fit, X, y, weights=some_weights())
    with pytest.raises(TypeError, match=r"must come from gm\.ols or gm\.polyfit"):
        gm.infer(fit.params, X, y)
    with pytest.raises(ValueError, match="level must be below 1"):
        gm.infer(fit, X, y, level=95)
    with pytest.raises(ValueError, match="cov_type must be one of"):
        gm.infer(fit, X, y, cov_type="HC4")
    with pytest.raises(ValueError, match="3 features"):
        gm.infer(fit, X[:, :3], y)
    with pytest.raises(TypeError, match=r"no uncertainty.*gm\.infer"):
        gm.predictive(fit, X)
