import base64
import re
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from support import reference_file

import gramian as gm
from _gramian_cli import limits


def repeat(printed, **names):
    """Run the recommended call, and give its names."""
    code = re.search(r"^    import gramian.*?^    \)$", printed, re.MULTILINE | re.DOTALL)[0]
    exec(re.sub(r"(?m)^    ", "", code), names)
    return names


def advice(printed):
    """The kind of descent, the schedule, the rate, and the ends of the range that ties."""
    pattern = r"Use (\S+) descent.*? rate (\S+) with the (\S+) .* rates from (\S+) to (\S+) tie"
    kind, rate, schedule, low, high = re.search(pattern, printed).groups()
    return kind, schedule, float(rate), float(low), float(high)


def report(folder):
    """The page's own text, and that of its pictures."""
    page, picture = Path(folder, "report.html").read_text("utf-8"), r'base64,([^"]*)'
    pictures = b"".join(map(base64.b64decode, re.findall(picture, page))).decode()
    return re.sub(picture, "", page), pictures


def write(X, y, **more):
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, **more)
    table.to_csv("table.csv", index=False)


def test_the_default_study(gramian):
    printed = gramian("study").stdout
    names = repeat(printed)
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert_array_equal(np.c_[names["X"], names["y"]], np.c_[X.round(4), y])
    assert "Efron" in printed
    assert "gm.datasets.diabetes()" in printed
    assert "no sign of under- or overfitting" in printed

    runs = pd.read_csv("gramian-study/results.csv")
    sizes = runs.groupby(["descent", "schedule"]).size()
    assert sizes.tolist() == [24] * 4 + [24 * 5] * 8 + [5]
    reduced = runs.query("descent == 'variance-reduced'")
    assert (reduced.status == "OK").all()
    assert reduced.coef_error.max() < 1e-6
    assert "variance-reduced of 32" in printed
    assert list(runs)[-3:] == ["rows", "optimizer", "seed"]
    assert_allclose(runs.closed_form_mse, np.linalg.lstsq(np.c_[X, y**0], y)[1][0] / 442)
    assert np.isclose(runs.mse, gm.mse(names["fit"], X, y), 1e-12, 0).any()
    rate, low, high = advice(printed)[2:]
    assert low < rate == names["fit"].learning_rate < high
    plain = runs.query("descent == 'batch' and schedule == 'constant'")
    assert_array_equal(plain.status == "DIVERGED", plain.learning_rate > plain.stability_limit)
    assert_array_equal(runs.mse.isna(), runs.status == "DIVERGED")

    models = pd.read_csv("gramian-study/models.csv")
    assert set(models.model) == {
        "least squares",
        "ridge",
        "lasso",
        "polynomial",
        "polynomial ridge",
    }
    page = Path("gramian-study/report.html").read_text("utf-8")
    assert [source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:"] * 7


@pytest.mark.slow
def test_a_sample_weights_and_names_that_stay_text(gramian, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", (100, 100))
    monkeypatch.setattr(limits, "STUDY_DEGREE", 3)
    rng = np.random.default_rng(0)
    x, w = rng.uniform(-2, 2, 400), rng.integers(0, 4, 400)
    y, name = x**2 + x + 0.3 * rng.standard_normal(400), r"<script>$\frac$[red]名"
    pd.DataFrame({name: x, "y": y, "w": w}).to_csv("table.csv", index=False)

    options = "--target", "y", "--weights", "w", "--epochs", 20, "--out", "a/b"
    printed = gramian("study", "table.csv", *options).stdout
    assert "one row in every 5, which is 80 rows" in printed
    assert "underfits: degree 2" in printed
    runs = pd.read_csv("a/b/results.csv")
    assert runs.groupby("descent").rows.first().tolist() == [400, 80, 80, 80]
    assert np.isclose(runs.mse, repeat(printed, X=x, y=y, weights=w)["fit"].loss, 1e-12, 0).any()
    for text in report("a/b"):
        assert "<script>" not in text
        assert r"&lt;script&gt;$\frac$[red]名" in text


@pytest.mark.slow
def test_wide_data_leave_out_what_cannot_apply(gramian):
    printed = gramian(
        "study", reference_file("gasoline.csv"), "--target", "octane", "--epochs", 10
    ).stdout
    assert "Least squares and polynomials are left out" in printed
    assert set(pd.read_csv("gramian-study/models.csv").model) == {"ridge", "lasso"}


@pytest.mark.heavy
@pytest.mark.slow
def test_the_advice_on_wine_holds_over_five_seeds(gramian):
    file, found = reference_file("winequality-red.csv"), []
    for seed in range(5):
        options = "--target", "quality", "--batch-size", "full,32", "--seed", seed
        printed = gramian("study", file, *options).stdout
        assert "11 features, on 1,599 rows" in printed
        runs = pd.read_csv("gramian-study/results.csv")
        assert set(runs.seed.dropna()) == set(range(5 * seed, 5 * seed + 5))
        assert runs.excess_mse.min() < 1e-5
        found.append(advice(printed))
    kinds, schedules, rates, lows, highs = zip(*found, strict=True)
    assert len(set(kinds)) == len(set(schedules)) == 1
    assert max(lows) <= min(rates) <= max(rates) <= min(highs)


@pytest.mark.slow
def test_a_penalised_polynomial_wins_on_housing(gramian):
    options = "--target", "median_house_value", "--batch-size", "full", "--epochs", 3
    printed = gramian("study", reference_file("housing.csv"), *options).stdout
    assert (
        int(re.search(r"ridge at degree 2 lowers the held-out error by (\d+)%", printed)[1]) >= 10
    )
    frame = pd.get_dummies(pd.read_csv(reference_file("housing.csv")).dropna(), drop_first=True)
    y, X = frame.pop("median_house_value").to_numpy(), frame.to_numpy(float)
    fit = eval(re.search(r"Use (gm.ridge.*?)\. It", printed)[1], {"gm": gm, "X": X, "y": y})
    ridges = pd.read_csv("gramian-study/models.csv").query("model == 'polynomial ridge'")
    error = gm.mse(fit, gm.polynomial_features(X - X.mean(0), 2), y)
    assert_allclose(error, ridges.training_mse[ridges.held_out_mse.idxmin()], rtol=1e-3)


@pytest.mark.slow
def test_the_designed_schedule_runs_beside_the_usual_ones(gramian):
    options = "--schedule", "cosine,designed", "--batch-size", 32, "--epochs", 10
    printed = gramian("study", *options).stdout
    X, y = load_diabetes(return_X_y=True, scaled=False)
    plan = gm.design_schedule(X, y, 10, batch_size=32)
    alone = gm.descend(X, y, plan.learning_rate, 10, batch_size=32, schedule=plan.schedule, tol=0)
    runs = pd.read_csv("gramian-study/results.csv").query("schedule == 'designed'")
    assert np.isclose(runs.mse, alone.loss, 1e-9, 0).any()
    assert f"forecast to end at an excess of {plan.loss - plan.floor:.2g}," in printed
    assert "The designed schedule" in Path("gramian-study/report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_grid_that_ends_at_its_best_rate_is_moved(gramian, monkeypatch):
    monkeypatch.setattr("_gramian_cli.study.rates._edge", lambda *_: 1e-5)
    gramian("study", "--batch-size", "full", "--schedule", "constant")
    runs = pd.read_csv("gramian-study/results.csv")
    assert runs.learning_rate[runs.mse.idxmin()] == 0.22
    assert runs.status.iloc[-1] == "DIVERGED"


@pytest.mark.slow
def test_lists_of_optimisers_batch_sizes_and_schedules(gramian):
    lists = "--optimizer", "nesterov, adam", "--batch-size", "16,16", "--schedule", "linear"
    printed = gramian("study", *lists, "--seeds", 2, "--seed", 3, "--epochs", 20).stdout
    runs = pd.read_csv("gramian-study/results.csv")
    runs = runs.query("descent != 'variance-reduced'")
    sizes = runs.groupby(["optimizer", "batch_size", "schedule", "seed"]).size().to_dict()
    assert sizes == {(o, 16, "linear", s): 24 for o in ("adam", "nesterov") for s in (6, 7)}
    assert np.isclose(runs.mse, repeat(printed)["fit"].loss, 1e-12, 0).any()
    assert (runs.groupby("optimizer").excess_mse.min() < 0.01 * runs.closed_form_mse[0]).all()
    assert "There is no forecast" in printed


@pytest.mark.heavy
@pytest.mark.slow
@pytest.mark.parametrize("loss", ["binomial", "multinomial", "negative_binomial"])
def test_another_loss_is_measured_against_its_newton_solution(gramian, loss):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y, own = rng.poisson(np.exp(4 + X[:, 0] / 2) * rng.gamma(3, 1 / 3, 200)), {}
    if loss == "negative_binomial":
        own["theta"] = float(f"{gm.glm(X, y, loss).theta:.3g}")
    else:
        y = np.array(list("abc"))[np.digitize(y, [40, 80][: 1 + (loss == "multinomial")])]
    write(X, y)
    options = "--target", "y", "--family", loss, "--batch-size", "full", "--schedule", "constant"
    printed = gramian("study", "table.csv", *options).stdout
    assert "are left out: they need squared loss" in printed
    exact, runs = gm.glm(X, y, loss, **own), pd.read_csv("gramian-study/results.csv")
    assert runs.coef_error.min() < 1e-3
    assert_allclose(runs.closed_form_mse, exact.mean_deviance)
    coef = repeat(printed, X=X, y=y)["fit"].coef
    # Newton's solution measures each class against the first.
    assert_allclose(coef - coef[:, :1] if loss == "multinomial" else coef, exact.coef, atol=1e-3)
    text, pictures = report("gramian-study")
    assert not re.search("MSE|mean squared", printed + text + pictures)


@pytest.mark.parametrize(
    ("rows", "noise", "slope", "words"),
    [
        (442, 0, 1, "exact linear function"),
        (442, 1, 0, "say little about the target"),
        (16, 1, 5, "overfits"),
    ],
)
@pytest.mark.slow
def test_the_verdict(gramian, rows, noise, slope, words):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((rows, 10))
    write(X, slope * X[:, 0] + noise * rng.standard_normal(rows))
    options = "--target", "y", "--epochs", 3, "--batch-size", "full"
    assert words in gramian("study", "table.csv", *options).stdout


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (20, [], "with --target COLUMN"),
        (9, ["--target", "x0"], "needs 10 rows"),
        (20, ["--target", "y"], "constant"),
        (20, ["--optimizer", "sgd,adan"], "not 'adan'"),
        (20, ["--schedule", "cosine,"], "--schedule takes names"),
        (20, ["--batch-size", "8,0"], "whole numbers from 1"),
        (20, ["--batch-size", ",".join(map(str, range(1, 26)))], "at most 24 pairs"),
        (20, ["--seeds", 1000], "Lower --epochs or --seeds"),
        (20, ["--target", "x0", "--family", "poisson"], "0 or more"),
        (20, ["--target", "sign", "--family", "binomial"], "no minimum"),
        (20, ["--target", "x0", "--out", "table.csv"], "is a file"),
    ],
)
def test_a_mistake_is_named_and_spares_an_earlier_report(gramian, rows, arguments, message):
    X = np.random.default_rng(0).standard_normal((rows, 2))
    write(X, 1.0, sign=X[:, 0] > 0)
    (earlier := Path("gramian-study/report.html")).parent.mkdir()
    earlier.write_text("earlier")
    assert message in gramian("study", "table.csv", *arguments, status=1).stderr
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


def test_fit_takes_an_optimizer(gramian, table):
    options = "table.csv", "--target", "y", "--columns", "a,b", "--optimizer", "adam"
    gramian("fit", *options, "--model", "gd", "--epochs", 3, "--learning-rate", 0.1, "--save", "m")
    X, y = table[["a", "b"]], table.y
    alone = gm.descend(X, y, 0.1, 3, optimizer=optax.adam, init="mean", tol=0)
    assert_allclose(gm.load("m").coef, alone.coef)
    assert "--optimizer does not apply" in gramian("fit", *options, status=1).stderr
