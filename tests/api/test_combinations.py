"""Features that are used together, and the remedy where they cannot be."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm

_i = np.arange(60)
FRAME = pd.DataFrame(
    {"x": np.sin(_i), "y": np.cos(3 * _i), "label": np.where(_i % 3 == 1, "yes", "no")}
)


def test_imputed_rows_fit_a_response_of_labels():
    gappy = FRAME.assign(x=FRAME.x.mask(_i % 7 == 0))
    filled = gappy.assign(x=gappy.x.fillna(gappy.x.mean()))
    fit, expected = gm.glm(gm.impute(gappy), "label"), gm.glm(filled, "label")
    assert_allclose(gm.predict(fit, gappy), gm.predict(expected, filled))

    ids, options = _i % 2, {"lams": 0, "family": "binomial"}
    coded = gappy.assign(label=1.0 * (gappy.label == "yes"))
    errors = [
        gm.cross_validate(gm.impute(frame), "label", folds=ids, **options).errors
        for frame in (gappy, coded)
    ]
    assert_allclose(*errors)


@pytest.mark.parametrize("y", ["cbind(a, b, c) ~ x", ["a", "b", "c"]])
@pytest.mark.parametrize("parts", [False, True])
def test_the_proportions_of_a_multinomial_go_by_name(y, parts):
    shares = np.random.default_rng(0).dirichlet([1, 2, 3], len(FRAME))
    frame = pd.DataFrame(shares, columns=["a", "b", "c"]).assign(x=FRAME.x)
    fit = gm.glm([frame[:25], frame[25:]] if parts else frame, y, "multinomial")
    expected = gm.glm(frame.x.to_numpy(), shares, "multinomial")
    assert_allclose(gm.predict(fit, frame), gm.predict(expected, frame.x.to_numpy()))
    assert_allclose(gm.score(fit, frame, y).rmse, gm.score(expected, frame[["x"]], shares).rmse)


def test_a_fit_to_indicators_does_not_guess_the_classes_of_labels():
    x, codes = FRAME.x.to_numpy(), _i % 3
    fit = gm.glm(x, np.eye(3)[codes], "multinomial")
    assert_allclose(gm.score(fit, x, codes).rmse, gm.score(fit, x, np.eye(3)[codes]).rmse)
    with pytest.raises(ValueError, match="labels '1', '2', but the model"):
        gm.score(fit, x[codes > 0], codes[codes > 0])

    binary, labels = gm.glm(x, _i % 2), FRAME.label.to_numpy()
    assert gm.score(binary, x, _i % 2 == 1).rmse == gm.score(binary, x, _i % 2).rmse
    with pytest.raises(ValueError, match="which class each is"):
        gm.score(binary, x, labels)
    with pytest.raises(ValueError, match="in validation: y has the labels"):
        gm.descend(x, _i % 2, loss="binomial", validation=(x, labels))


def logistic():
    return gm.glm(FRAME, "label ~ x")


def median():
    return gm.quantile(FRAME, "y ~ x", 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gm.ols(FRAME, "label ~ x"), "predict classes with gm.glm"),
        (lambda: gm.path(FRAME, "cbind(x, y) ~ 1", family="poisson"), "y has 2 columns"),
        (lambda: gm.mse(logistic(), FRAME), "use gm.score"),
        (lambda: gm.gaussian_nll(logistic(), FRAME), "likelihood is Gaussian"),
        (
            lambda: gm.log_posterior(
                gm.glm(FRAME.x, _i % 2), FRAME.x, _i % 2, noise_std=1, prior_scale=1
            ),
            "likelihood is Gaussian",
        ),
        (lambda: gm.predictive(median(), FRAME), "at two quantiles"),
        (lambda: gm.predict(gm.cross_validate(FRAME, "y ~ x", 0), FRAME), "pass its .fit"),
    ],
)
def test_a_refusal_names_what_to_do(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_forecast_prints_its_statuses_by_name():
    assert "status={'OK': 1, 'DIVERGED': 1}" in str(gm.forecast(FRAME, "y ~ x", [0.1, 10], 5))
