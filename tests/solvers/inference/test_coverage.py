"""Small, seeded runs of ``benchmarks/coverage.py``, and the cases that once did not cover."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import gramian as gm

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/coverage.py")))


def cells(trial, setting, data_sets):
    return bench.simulate(bench.TRIALS[trial], bench.SETTINGS[setting], data_sets).values()


@pytest.mark.parametrize("trial", ["cluster", "poisson_cluster", "hac", "hc3"])
def test_robust_errors_cover_where_the_usual_ones_would_not(trial):
    assert all(
        cell.covered >= 0.88 and not cell.flagged for cell in cells(trial, "uneven noise", 30)
    )


@pytest.mark.parametrize("trial", ["ols", "poisson", "binomial", "gamma"])
def test_a_false_model_is_flagged(trial):
    assert all(cell.flagged >= 0.9 for cell in cells(trial, "uneven noise", 10))


@pytest.mark.slow
@pytest.mark.parametrize("trial", ["ols", "poisson", "gamma"])
def test_a_true_model_covers_and_is_seldom_flagged(trial):
    assert all(cell.passes and cell.flagged < 0.02 for cell in cells(trial, "mixed units", 150))


@pytest.mark.parametrize("tau", [0.5, 0.9, None])
def test_quantile_and_huber_fits_cover_where_the_noise_grows_with_x(tau):
    rng, held = np.random.default_rng(0), []
    for _ in range(60):
        x = rng.lognormal(size=500)
        y = 1 + x + x * rng.standard_normal(500)
        fit = gm.quantile(x, y, tau) if tau else gm.huber(x, y)
        held.append(bench.coefficients(fit, [1, 1 + stats.norm.ppf(tau or 0.5)]))
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize(("n", "effects"), [(8, [1, -2, 0.5]), (50, [0.2, 0.1, 0.1])])
@pytest.mark.filterwarnings("ignore:the noise is uneven")
def test_a_learnt_prior_covers_with_few_rows_or_weak_effects(n, effects):
    rng, held = np.random.default_rng(0), []
    for X in rng.standard_normal((60, n, 3)):
        post = gm.bayes(X, X @ effects + rng.standard_normal(n))
        held.append(bench.held(post.lower, post.upper, effects))
    assert 0.9 <= np.mean(held) <= 0.99


@pytest.mark.parametrize("trial", ["bayes", "bayes_poisson", "bayes_binomial"])
def test_a_posterior_that_the_rows_contradict_is_flagged(trial):
    assert all(cell.flagged == 1 for cell in cells(trial, "uneven noise", 3))


@pytest.mark.slow
@pytest.mark.parametrize(("trial", "data_sets"), [("bayes_poisson", 20), ("bayes_laplace", 12)])
def test_other_posteriors_cover_in_mixed_units(trial, data_sets):
    found = cells(trial, "mixed units", data_sets)
    assert all(cell.covered >= 0.88 and not cell.flagged for cell in found)
