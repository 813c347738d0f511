"""``wald``, ``anova`` and ``vif`` against statsmodels."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import compilations, problem, reference_file

import gramian as gm

pytestmark = pytest.mark.filterwarnings("ignore:the noise is uneven")

MPG = "mpg ~ weight + horsepower + year + C(origin)"


@pytest.fixture(scope="module")
def auto():
    return pd.read_csv(reference_file("Auto.csv"), na_values="?").dropna()


def inferred(frame, formula, family=None, **options):
    fit = gm.glm(frame, formula, family) if family else gm.ols(frame, formula)
    return gm.infer(fit, frame, **options)


def assert_same(ours, theirs):
    assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue], rtol=1e-6)


@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_names_terms_and_matrices(auto, cov_type):
    ours = inferred(auto, MPG, cov_type=cov_type)
    theirs = smf.ols(MPG, auto).fit(cov_type=cov_type.replace("classical", "nonrobust"))

    def test(text):
        return theirs.wald_test(text, use_f=True, scalar=True)

    with compilations() as compiled:
        term = gm.wald(ours, "C( origin )")
    assert_same(term, test("C(origin)[T.2] = 0, C(origin)[T.3] = 0"))
    assert (term.df, term.dof, term.distribution, compiled) == (2, 386, "F", [])
    assert_same(
        gm.wald(ours, ["year", "intercept"], [0.7, -15]), test("year = 0.7, Intercept = -15")
    )
    row = (np.array(ours.names) == "weight") - 2.0 * (np.array(ours.names) == "horsepower")
    for matrix in (row, [np.r_[0, row]], [row, 3 * row]):
        assert_same(gm.wald(ours, matrix), test("weight = 2 * horsepower"))
    assert_allclose(gm.wald(ours, list(ours.names)).statistic, ours.fvalue)
    assert term.to_frame().shape == (1, 4)


def test_a_chain_of_polynomials(auto):
    x, y = auto["horsepower"], auto["mpg"]
    fits = [gm.polyfit(x, y, degree) for degree in (1, 2, 3, 8)]
    ours = gm.anova(*fits, X=x, y=y)
    powers = np.polynomial.legendre.legvander((x - 138) / 92, 8)
    theirs = sm.stats.anova_lm(*(sm.OLS(y, powers[:, : d + 1]).fit() for d in (1, 2, 3, 8)))[1:]
    assert_allclose(ours.statistic, theirs["F"])
    assert_allclose(ours.pvalue, stats.f.sf(theirs["F"], [1, 1, 5], 383))
    last = gm.infer(fits[-1], x, y)
    assert_allclose(gm.wald(last, list(last.names[3:])).pvalue, ours.pvalue[-1], rtol=1e-7)
    assert len(ours.to_frame()) == 3


def test_tests_of_generalised_linear_models(auto):
    formulas = "cylinders ~ weight", "cylinders ~ weight + C(origin)"
    small, big = (inferred(auto, formula, "poisson") for formula in formulas)
    a, b = (smf.poisson(formula, auto).fit(disp=0) for formula in formulas)
    test = gm.anova(small, big)
    assert_allclose([test.statistic, test.pvalue], [s := 2 * (b.llf - a.llf), stats.chi2.sf(s, 2)])
    assert test.distribution == "chi2"
    assert_same(gm.wald(big, "C(origin)"), b.wald_test(np.eye(4)[1:3], scalar=True))
    small, big = (inferred(auto, formula, "gaussian") for formula in formulas)
    assert_same(gm.anova(small, big), gm.anova(*(inferred(auto, formula) for formula in formulas)))


def test_a_multinomial_is_tested_in_all_its_classes():
    data = sm.datasets.anes96.load_pandas()
    X, y = data.exog, data.endog
    small, big = (gm.infer(gm.glm(Z, y, "multinomial"), Z, y) for Z in (X.drop(columns="age"), X))
    a, b = (sm.MNLogit(y, sm.add_constant(Z)).fit(disp=0) for Z in (X.drop(columns="age"), X))
    slopes, cov = b.params.loc["age"], np.asarray(b.cov_params())[3::6, 3::6]
    assert_allclose(gm.wald(big, "age").statistic, slopes @ np.linalg.solve(cov, slopes))
    assert_allclose(gm.anova(small, big).pvalue, stats.chi2.sf(2 * (b.llf - a.llf), 6))


def test_anova_under_jit_with_two_responses():
    X, Y = problem(k=2)

    def models(Y):
        return [gm.infer(gm.ols(Z, Y), Z, Y) for Z in (X[:, :2], X)]

    with jax.enable_x64(True):
        traced = jax.jit(gm.anova)(*models(Y))
    assert_allclose(traced.pvalue, [gm.anova(*models(y)).pvalue for y in Y.T])
    assert_allclose(traced.statistic, gm.wald(gm.infer(gm.ols(X, Y), X, Y), ["x2", "x3"]).statistic)


def test_what_cannot_be_tested_is_refused(auto):
    big = inferred(auto, MPG)
    for small, message in [
        (inferred(auto[1:], "mpg ~ year"), "391 and 392 rows"),
        (inferred(auto, "log(mpg) ~ year"), "share their y"),
        (big, "more parameters"),
        (inferred(auto, "mpg ~ bs(weight, df=3) + year"), "not nested"),
        (inferred(auto, "mpg ~ year", cov_type="HC1"), "gm.wald"),
        (inferred(auto, "mpg ~ year", "gamma"), "of one kind"),
        (gm.ols(auto, "mpg ~ year"), "gm.infer"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            gm.anova(small, big)
    with pytest.warns(gm.FitWarning, match="only the smaller one uses 'displacement'"):
        gm.anova(inferred(auto, "mpg ~ displacement"), big)
    for arguments, message in [
        (["wieght"], "did you mean 'weight'"),
        ([[1, 2]], "each of the 5 features"),
        ([np.zeros(5)], "nothing"),
        ([np.ones((2, 5)), [0, 1]], "contradict"),
        (["C(origin)", [1, 2, 3]], "3 entries for 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            gm.wald(big, *arguments)


def test_variance_inflation(auto):
    X, formula = auto[["weight", "horsepower", "year"]], "mpg ~ weight + horsepower + year"
    theirs = [variance_inflation_factor(sm.add_constant(X), j) for j in (1, 2, 3)]
    sources = [X], [auto, formula], [gm.moments(X, auto["mpg"])], [[X[:99], X[99:]]]
    for arguments in (*sources, [inferred(auto, formula, cov_type="HC1")]):
        assert_allclose(gm.vif(*arguments), theirs)
        assert list(gm.vif(*arguments).to_frame()["term"]) == list(X)
    cov = smf.poisson("cylinders" + formula[3:], auto).fit(disp=0).cov_params().iloc[1:, 1:]
    ours = gm.vif(inferred(auto, "cylinders" + formula[3:], "poisson"))
    assert_allclose(ours, np.diag(cov) * np.diag(np.linalg.inv(cov)), rtol=1e-6)

    twice = X.assign(again=2 * X["year"], one=1.0)
    with pytest.warns(gm.FitWarning):
        inference = gm.infer(gm.ols(twice, auto["mpg"]), twice, auto["mpg"])
    for source in (twice, inference):
        assert_allclose(gm.vif(source), [*theirs[:2], np.inf, np.inf, np.inf])
