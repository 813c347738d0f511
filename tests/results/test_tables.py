"""Every result as a frame, as text and in a notebook; indexing; and the measures of ``score``."""

import html.parser

import dask.dataframe as dd
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import gramian as gm

NAME = "<b>$a$ & \x1b"
_rng = np.random.default_rng(0)
X = pd.DataFrame({NAME: _rng.normal(size=40), "g": list("uv") * 20})
y = (X[NAME] + (X.g == "v") + _rng.normal(size=40)).rename("y")
Y = pd.DataFrame({"first": y, "second": y**2})
LAMS = [1.0, 0.1, 0.01]

#: How to make each, its number of rows, and some of its columns.
RESULTS = {
    "ols": (lambda: gm.ols(X, y), 3, "term coef"),
    "no intercept": (lambda: gm.ols(X[[NAME]], y, fit_intercept=False), 1, "term coef"),
    "responses": (lambda: gm.ridge(X, Y, 0.1), 6, "response response_name term coef"),
    "polyfit": (lambda: gm.polyfit(X, y, 2), 5, "term coef"),
    "glm": (lambda: gm.glm(X, y > 0), 3, "term coef"),
    "classes": (lambda: gm.glm(X, list("pqrq") * 10, "multinomial", lam=1), 9, "response term"),
    "glm's infer": (lambda: gm.infer(gm.glm(X, y > 0), X, y > 0), 3, "term stderr"),
    "glm's bayes": (lambda: gm.bayes(X, y > 0, family="binomial", prior_cov=1), 3, "term std"),
    "quantiles": (lambda: gm.quantile(X, y, [0.3, 0.6]), 6, "quantile term stderr"),
    "infer": (lambda: gm.infer(gm.ols(X, y), X, y), 3, "term coef stderr"),
    "bayes": (lambda: gm.bayes(X, y), 3, "term coef std lower upper"),
    "descend": (lambda: gm.descend(X, y), 3, "term coef"),
    "path": (lambda: gm.path(X, y, LAMS), 3, "lam intercept"),
    "cross_validate": (lambda: gm.cross_validate(X, y, LAMS, folds=3), 3, "lam status"),
    "learning_curve": (lambda: gm.learning_curve(X, y, [10, 20], lam=0.1, folds=3), 2, "status"),
    "bias_variance": (lambda: gm.bias_variance(X, y, LAMS, resamples=8), 3, "lam variance"),
    "forecast": (lambda: gm.forecast(X, y, LAMS, 2), 3, "learning_rate loss"),
    "influence": (lambda: gm.influence(gm.ols(X, Y), X, Y), 80, "row leverage cooks_distance"),
    "predictive": (lambda: gm.predictive(gm.bayes(X, y), X), 40, "mean lower mean_upper"),
    "score": (lambda: gm.score(gm.ols(X, y), X, y), 1, "r2 rmse mae"),
}


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_a_table(name):
    make, rows, columns = RESULTS[name]
    result = make()
    for backend in ("pandas", "polars", "pyarrow"):
        assert len(result.to_frame(backend)) == rows
    assert set(columns.split()) <= set(result.to_frame())
    page = Page(result._repr_html_())
    assert page.tags.count("tr") == 1 + min(rows, 61)
    assert page.tags.count("b") == 1  # the title, and not the name
    assert repr(result).strip()
    if isinstance(result, gm.Fit):
        assert any(NAME in text for text in page.texts)
        assert "<b>$a$ & \\x1b" in repr(result)
        assert "\x1b" not in repr(result)


def test_every_public_result_has_a_frame():
    classes = [value for value in vars(gm).values() if isinstance(value, type)]
    lacking = {kind.__name__ for kind in classes if not hasattr(kind, "to_frame")}
    assert lacking == {"Factor", "FitWarning", "Moments", "Params", "Status"}


def test_the_values_stand_in_their_rows():
    post = gm.bayes(X, Y)
    table = post.to_frame().set_index(["response_name", "term"])
    assert table.loc["second", "g[v]"]["std"] == post.std[1, 1]
    assert table.loc["second", "intercept"]["upper"] == post.intercept_upper[1]
    rows = gm.influence(gm.ols(X, Y), X, Y)
    assert_array_equal(rows.to_frame().query("response == 1").residual, rows.residual[:, 1])
    assert_array_equal(rows.to_frame().query("response == 1").leverage, rows.leverage)


def test_many_names_are_cut_short():
    wide = pd.DataFrame(_rng.normal(size=(40, 100))).add_prefix("c")
    assert "'c29'" in repr(gm.ridge(wide, y, 1.0))
    assert "and 70 more" in repr(gm.ridge(wide, y, 1.0))
    assert Page(gm.path(wide, y, LAMS)._repr_html_()).tags.count("th") == 25


def test_a_stack_of_results_has_a_row_for_each_or_falls_back_on_text():
    def stacked(result):
        return jax.tree.map(lambda a: np.stack([a, a]), result)

    inference = gm.infer(gm.ols(X, y), X, y)
    assert_array_equal(stacked(inference).to_frame()["coef[g[v]]"], inference.coef[[1, 1]])
    assert stacked(gm.cross_validate(X, y, 0.1, folds=2))._repr_html_() is None
    with pytest.raises(IndexError, match="stack"):
        stacked(gm.path(X, y, LAMS))[0]


def test_a_path_gives_its_fits_and_its_parts():
    path = gm.path(X, Y, LAMS, 0.5)
    fit, expected = path[1], gm.elastic_net(X, Y, LAMS[1], 0.5)
    assert (type(fit), fit.lam, fit.names) == (gm.PenalizedFit, LAMS[1], expected.names)
    assert fit.status is gm.Status.OK
    assert_allclose(gm.predict(fit, X), gm.predict(expected, X), rtol=1e-6)
    assert_array_equal(path[::-2].lams, [0.01, 1.0])
    assert_array_equal(gm.predict(path[1:], X), gm.predict(path, X)[1:])
    assert [each.lam for each in path] == LAMS
    for index in (3, (0, 0), 0.5, slice(2, 2), [0, 1]):
        with pytest.raises(IndexError):
            path[index]


def test_a_family_s_path_gives_fits_of_that_family():
    labels = np.where(y > 0, "up", "down")
    fit = gm.path(X, labels, LAMS, family="binomial")[2]
    expected = gm.glm(X, labels, lam=LAMS[2], l1_ratio=1.0)
    assert (type(fit), fit.classes) == (type(expected), expected.classes)
    assert_allclose(gm.predict(fit, X), gm.predict(expected, X), rtol=1e-5)


@pytest.mark.parametrize("fit", [lambda: gm.ols(X, Y), lambda: gm.polyfit(X, y, 2)])
def test_influence_takes_an_inference(fit):
    fit = fit()
    response = y if fit._vector else Y
    found = gm.influence(gm.infer(fit, X, response, cov_type="HC3"), X, response)
    assert_array_equal(found.cooks_distance, gm.influence(fit, X, response).cooks_distance)


def expected_scores(truth, predicted, w=None):
    options = {"sample_weight": w, "multioutput": "raw_values"}
    measures = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    return np.squeeze([measure(truth, predicted, **options) for measure in measures])


def scores(*arguments, **options):
    found = gm.score(*arguments, **options)
    return np.array([found.r2, found.rmse, found.mae])


def test_score_equals_scikit_learn_from_every_source():
    frame = X.assign(first=Y["first"] + 1e9, second=Y.second, w=np.arange(40) % 3)
    fit, new = gm.ols(frame[:20], list(Y), weights="w"), frame[20:]
    expected = expected_scores(new[list(Y)], gm.predict(fit, new), new.w)
    for source in (new, iter([new[:1], new[1:]]), dd.from_pandas(new, 3)):
        assert_allclose(scores(fit, source, list(Y), weights="w"), expected, rtol=1e-6)
    found = gm.score(fit, gm.moments(new, list(Y), weights="w"))
    assert_allclose([found.r2, found.rmse], expected[:2], rtol=1e-6)
    assert (found.mae, found.count) == (None, 13)


def test_score_of_grids_families_and_tracers():
    path = gm.path(X, y, LAMS)
    assert_allclose(scores(path, X, y)[:, 2], expected_scores(y, gm.predict(path[2], X)))
    counts, time = np.floor(abs(y) * 3), np.linspace(0, 1, 40)
    fit = gm.glm(X, counts, "poisson", offset=time)
    expected = expected_scores(counts, gm.predict(fit, X, offset=time))
    assert_allclose(scores(fit, X, counts, offset=time), expected)
    with pytest.raises(TypeError, match="had an offset"):
        gm.score(fit, X, counts)
    line, x = gm.Params(np.ones(1), 0.5), X[NAME].to_numpy()
    traced = jax.jit(gm.score)(line, jnp.asarray(x), jnp.asarray(y))
    assert_allclose(traced.r2, gm.score(line, x, y).r2, rtol=1e-5)


def test_score_of_what_cannot_be_scored():
    line = gm.Params([1.0], 0.0)
    assert np.isnan(gm.score(line, [1, 2], [3, 3]).r2)
    with pytest.raises(ValueError, match="X has NaN at row 1"):
        gm.score(line, [1, np.nan], [3, 4])
    path = gm.path([0, 1, 2], [1, 3, 2], LAMS)
    broken = path._replace(coef=path.coef * np.array([[1], [np.nan], [1]]))
    assert_array_equal(np.isnan(gm.score(broken, [0, 1], [1, 2]).rmse), [False, True, False])
