"""A formula means what it means in R, or is refused. The figures are those of R's ``lm``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reference_file

import gramian as gm
from gramian._data.formula.syntax import parse

i = np.arange(60)
FRAME = pd.DataFrame(
    {
        "x": np.sin(i) + 2,
        "z": np.cos(3 * i),
        "u": np.sin(7 * i) ** 2 + 0.5,
        "g": np.array(list("abc"))[i % 3],
        "flag": i % 5 < 2,
        "t": np.where(i < 36, 0, (i - 35) / 2),
    }
).assign(y=lambda d: 4 + d.x + d.z * (i % 3) + np.cos(11 * i) / 2)


@pytest.mark.parametrize(
    ("formula", "first_coef", "last_fitted"),
    [
        ("log(y) - log(u) ~ x", 0.150927679, 1.94373703),
        ("y^2 ~ x", 11.2092798, 44.6500052),
        ("y / x ~ z", 0.541791387, 3.53848969),
        ("y ~ (x - 1)", 2.7556173, 7.26584086),
        ("y ~ x %in% g", 0.934875834, 6.60312474),
        ("y ~ I(z > 0 & flag)", 0.456199587, 5.96277536),
        ("y ~ I(z > 0 | x < 2 & flag)", 0.665342027, 6.29037069),
        ("y ~ 0 + scale(x, FALSE)", 5.97745717, 7.26584086),
        ("y ~ 0 + scale(x, TRUE, FALSE)", 0.930028093, 0.562123567),
        ("y ~ 0 + scale(x, 1, 2)", 8.58177122, 7.02305556),
        ("y ~ I(-x^2)", -0.227724607, 6.57596859),
        ("y ~ poly(x, 3)", 5.076766, 6.5551991),
        ("y ~ bs(t, df=5)", -1.94908094, 6.70805351),
        ("y ~ x + offset(z) + offset(2 * u)", 0.924401199, 8.0458054),
        ("y ~ . + offset(u)", 0.919618719, 7.22005748),
    ],
)
def test_it_agrees_with_r(formula, first_coef, last_fitted):
    fit = gm.ols(FRAME, formula)
    assert_allclose([fit.coef[0], gm.predict(fit, FRAME)[-1]], [first_coef, last_fitted], rtol=1e-7)
    assert_allclose(gm.mse(fit, FRAME, formula), gm.mse(fit, FRAME))


def test_the_left_side_is_arithmetic():
    frame = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 3, 2, 6]})
    assert_allclose(gm.ols(frame, "y - x ~ x").coef, [0.4])
    both = gm.ols(frame, "cbind(y, y - x) ~ x")
    assert_allclose(both.coef, [[1.4, 0.4]])
    assert "cbind(y, y - x) ~ x" in repr(both)
    assert_allclose(
        gm.ols(frame, "y + log(y) ~ x").coef, gm.ols(frame, "cbind(y, log(y)) ~ x").coef
    )


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("(a - 1)", "a"),
        ("a - 0", "1 a"),
        ("a - (b - 1) - 1 + b", "a b"),
        ("a %in% (b + c)", "1 a:b:c"),
        ("(a + b) / c", "1 a b a:b:c"),
        ("a / (1 + b) - 1", "a a:b"),
        ("(1 + a):b", "1 a:b"),
        ("a * b:c", "1 a b:c a:b:c"),
        ("a * b - b:a", "1 a b"),
        ("b + a + -a", "1 b a"),
        ("(a + b + c - 1)^2", "a b c a:b a:c b:c"),
        ("(a + b) ** 999999999", "1 a b a:b"),
    ],
)
def test_the_algebra_of_terms_is_rs(right, terms):
    parsed = parse(f"y ~ {right}")
    assert ["1"] * parsed.intercept + list(map(":".join, parsed.terms)) == terms.split()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("cbind(y, y) ~ z", "different responses"),
        ("poly(y, 2) ~ z", "one column"),
        ("y ~ cbind(x, z)", "cannot be used in this way"),
        ("y ~ y + x", "on the right side too"),
        ("y ~ 1 * x", "multiplies by a number"),
        ("y ~ x^0.5", r"write I\(x \*\* 0.5\)"),
        ("y ~ z:(x > 2)", r"arithmetic goes in I\(\)"),
        ("y ~ x - offset(z)", "can only add an offset"),
        ("y ~ x * offset(z)", "an offset in a product"),
        ("y ~ x + offset(g)", "computes with a text"),
        ("y ~ C(t, contr.treatment(2))", "counts levels in R"),
        ("y ~ . - idd", "no column 'idd'"),
        ("y ~ scale(0 * x + 0.1)", "no spread"),
    ],
)
def test_the_rest_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        gm.ols(FRAME, formula)


@pytest.mark.parametrize(
    "right",
    [". ** 8", "*".join(f"c{j}" for j in range(30)), ":".join(f"I(c{j} > 0)" for j in range(30))],
)
def test_too_many_terms_are_refused_before_they_are_made(right):
    frame = pd.DataFrame(np.eye(31), columns=["y", *(f"c{j}" for j in range(30))])
    with pytest.raises(ValueError, match="over 10,000 features"):
        gm.ols(frame, f"y ~ {right}")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "spline",
    [
        "bs(x, df=4)",
        "bs(x, df=5)",
        "bs(x, df=9)",
        "bs(x, df=5, degree=1)",
        "bs(x, knots=[0])",
        "cr(x, knots=[0])",
    ],
)
def test_knots_that_tie_with_a_bound_move_inside(spline, sign):
    x = sign * np.r_[np.zeros(30), np.arange(1, 21) / 2]
    fit = gm.ols(pd.DataFrame({"x": x, "y": 2 * x + 5}), f"y ~ {spline}")
    assert fit.status == gm.Status.OK
    assert_allclose(
        gm.predict(fit, pd.DataFrame({"x": [-1e-9 * sign, 3 * sign]})), [5, 5 + 6 * sign]
    )


@pytest.mark.parametrize("spline", ["bs", "cr"])
def test_a_spline_keeps_its_end_value(spline, tmp_path):
    auto = pd.read_csv(reference_file("Auto.csv"), na_values="?").query("horsepower <= 150")
    new = pd.DataFrame({"horsepower": [150, 230]})
    gm.save(gm.ols(auto, f"mpg ~ {spline}(horsepower, df=6)"), tmp_path / "model")
    with pytest.warns(gm.FitWarning, match="fitted from 46 to 150"):
        end, beyond = gm.predict(gm.load(tmp_path / "model"), new)
    assert beyond == end
    clipped, extended = (
        gm.predict(gm.ols(auto, f"mpg ~ {spline}(horsepower, df=6, extrapolation={how!r})"), new)
        for how in ("clip", "extend")
    )
    assert_allclose(clipped, end)
    assert extended[1] < end - 1


def test_bounds_inside_the_rows_hold_none_of_them():
    own, extended = (
        gm.ols(FRAME, f"y ~ cr(x, knots=[2], lower_bound=1.5, upper_bound=2.5{how})")
        for how in ("", ", extrapolation='extend'")
    )
    assert_allclose(gm.predict(own, FRAME), gm.predict(extended, FRAME))


@pytest.mark.filterwarnings("ignore:.* keeps its end value")
@pytest.mark.parametrize("mark", [lambda frame: frame, gm.impute])
def test_each_fold_learns_from_its_own_training_rows(mark):
    formula, folds = "y ~ bs(t + x, df=5) + scale(z):g + poly(scale(u), 2)", i // 15
    found = gm.cross_validate(mark(FRAME), formula, 0.1, 0, folds=folds)
    for k, error in enumerate(found.errors):
        fit = gm.ridge(FRAME[folds != k], formula, 0.1)
        assert error == pytest.approx(gm.mse(fit, FRAME[folds == k]))
    assert_allclose(found.fit.coef, gm.ridge(FRAME, formula, 0.1).coef)


def test_a_fold_with_nothing_to_learn_from_is_still_scored():
    found = gm.cross_validate(FRAME, "y ~ x + scale(t)", 0.1, 0, folds=i // 36)
    assert np.isfinite(found.errors).all()


def test_names_and_levels_that_python_would_misread():
    frame = FRAME.assign(**{"µg": FRAME.x, "x.1": FRAME.u, "band": pd.cut(i % 9, [-1, 3, 6, 9])})
    fit = gm.ols(frame, "y ~ log(µg) + sqrt(x.1) + C(band, Treatment('(3, 6]'))")
    X = np.c_[np.log(frame.x), np.sqrt(frame.u), i % 9 <= 3, i % 9 > 6]
    assert_allclose(fit.coef, gm.ols(X, frame.y).coef)
