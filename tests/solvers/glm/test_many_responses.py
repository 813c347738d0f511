"""Several responses on one design get the fits, tests and scores that each gets alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import gramian as gm

_rng = np.random.default_rng(0)
X, OFFSET = _rng.standard_normal((120, 2)), _rng.random(120)
_MEANS = np.exp(X @ _rng.normal(0, 0.4, (2, 3)) + 0.5)
COUNTS = _rng.poisson(_MEANS * _rng.gamma(2, 0.5, (120, 3)))
Y = {"negative_binomial": COUNTS, "poisson": _rng.poisson(_MEANS), "binomial": COUNTS > 1}


@pytest.mark.parametrize("family", Y)
def test_each_response_is_as_alone(family, tmp_path):
    y, given = Y[family], {"offset": OFFSET / 10}
    gm.save(gm.glm(X, y, family, **given), tmp_path / "fit.gramian")
    fit = gm.load(tmp_path / "fit.gramian")
    gm.save(gm.infer(fit, X, y, cov_type="HC3", **given), tmp_path / "tests.gramian")
    tests, scores = gm.load(tmp_path / "tests.gramian"), gm.score(fit, X, y, **given)
    assert fit.status.tolist() == [gm.Status.OK] * 3
    for j in range(3):
        alone = gm.glm(X, y[:, j], family, **given)
        own = gm.infer(alone, X, y[:, j], cov_type="HC3", **given)
        for name in ("coef", "intercept", "stderr", "pvalue", "intercept_upper", "aic", "cov"):
            np.testing.assert_allclose(getattr(tests, name)[..., j], getattr(own, name))
        np.testing.assert_allclose(gm.predict(fit, X, **given)[:, j], gm.predict(alone, X, **given))
        score = gm.score(alone, X, y[:, j], **given)
        for name in ("r2", "deviance", *["auc", "accuracy"] * (family == "binomial")):
            assert getattr(scores, name)[j] == pytest.approx(getattr(score, name))
    assert len(scores.to_frame()) == 3
    assert "deviance" in repr(scores)


@pytest.mark.parametrize(
    ("options", "usual"),
    [({"cov_type": "HAC"}, np.inf), ({"cov_type": "cluster", "groups": np.arange(120) // 2}, 59)],
)
def test_only_one_response_needs_its_errors_corrected(options, usual):
    x = np.linspace(-1, 1, 120)
    y = np.random.default_rng(0).poisson(np.exp(np.c_[1 + 0 * x, 10 * x + np.sin(30 * x)]))
    tests = gm.infer(gm.glm(x, y, "poisson"), x, y, **options)
    plain, own = (gm.infer(gm.glm(x, part, "poisson"), x, part, **options) for part in y.T)
    assert plain.test_dof is None
    np.testing.assert_allclose(tests.test_dof, [[usual, own.test_dof[0]]])
    np.testing.assert_allclose(tests.upper, np.c_[plain.upper, own.upper])


def test_a_separated_response_costs_the_others_nothing():
    features = pd.DataFrame(X, columns=["age", "dose"])
    genes = pd.DataFrame({"a": COUNTS[:, 0] > 1, "b": X[:, 1] > 0, "c": COUNTS[:, 2] > 1})
    with pytest.warns(gm.FitWarning, match="1 of 3 responses.*'b'.*separated.*'dose'"):
        fit = gm.glm(features, genes)
    tests = gm.infer(fit, features, genes)
    table = tests.to_frame().set_index(["response_name", "term"])
    alone = gm.infer(gm.glm(features, genes.c), features, genes.c)
    assert fit.status.tolist() == [gm.Status.OK, gm.Status.DIVERGED, gm.Status.OK]
    assert table.pvalue["b"].isna().all()
    assert table.pvalue["c", "dose"] == pytest.approx(alone.pvalue[1])
    assert "DIVERGED" in repr(tests)
    assert "'DIVERGED': 1" in repr(fit)
    assert len(fit.to_frame()) == 9
    for call, other in ((gm.predictive, features), (gm.wald, "age"), (gm.anova, tests)):
        with pytest.raises(TypeError, match="of one response"):
            call(tests, other)


def test_batches_and_a_penalty_for_each():
    lams = [0.5, 0.01, 0.1]
    fit = gm.glm([(X[:50], COUNTS[:50]), (X[50:], COUNTS[50:])], family="poisson", lam=lams)
    for j, lam in enumerate(lams):
        np.testing.assert_allclose(fit.coef[:, j], gm.glm(X, COUNTS[:, j], "poisson", lam=lam).coef)


def test_a_value_out_of_range_is_named():
    with pytest.raises(ValueError, match="at row 0, column 1"):
        gm.glm(X, COUNTS - [0, 99, 0], "poisson")


@pytest.mark.slow
def test_under_jit():
    def errors(features):
        return gm.infer(gm.glm(features, Y["poisson"], "poisson"), features, Y["poisson"]).stderr

    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(errors)(jnp.asarray(X)), errors(X), 1e-7)
