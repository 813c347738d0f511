import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from support import reference_file

import gramian as gm
from gramian._core import limits


def repeat(printed, **names):
    """Run the recommended call, and give its names."""
    code = re.search(r"^    import gramian.*?^    \)$", printed, re.MULTILINE | re.DOTALL)[0]
    exec(re.sub(r"(?m)^    ", "", code), names)
    return names


def write(X, y, **more):
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, **more)
    table.to_csv("table.csv", index=False)


def test_the_default_study(gramian):
    printed = gramian("study").stdout
    names = repeat(printed)
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert_array_equal(np.c_[names["X"], names["y"]], np.c_[X, y])
    assert "Efron" in printed
    assert "no sign of under- or overfitting" in printed

    runs = pd.read_csv("gramian-study/results.csv")
    assert runs.groupby(["descent", "schedule"]).size().tolist() == [24] * 12
    assert_allclose(runs.closed_form_mse, np.linalg.lstsq(np.c_[X, y**0], y)[1][0] / 442)
    assert_allclose(gm.mse(names["fit"], X, y), runs.mse.min(), rtol=1e-12)
    plain = runs.query("descent == 'batch' and schedule == 'constant'")
    assert_array_equal(plain.status == "DIVERGED", plain.learning_rate > plain.stability_limit)
    assert_array_equal(runs.mse.isna(), runs.status == "DIVERGED")

    models = pd.read_csv("gramian-study/models.csv")
    assert set(models.model) == {"least squares", "ridge", "lasso", "polynomial"}
    page = Path("gramian-study/report.html").read_text("utf-8")
    assert [source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:"] * 6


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
    assert runs.groupby("descent").rows.first().tolist() == [400, 80, 80]
    assert np.isclose(runs.mse, repeat(printed, X=x, y=y, weights=w)["fit"].loss, 1e-12, 0).any()
    page = Path("a/b/report.html").read_text("utf-8")
    pictures = b"".join(map(base64.b64decode, re.findall(r'base64,([^"]*)', page))).decode()
    for text in (page, pictures):
        assert "<script>" not in text
        assert r"&lt;script&gt;$\frac$[red]名" in text


@pytest.mark.slow
def test_wide_data_leave_out_what_cannot_apply(gramian):
    printed = gramian("study", reference_file("gasoline.csv"), "--target", "octane").stdout
    assert "Least squares and polynomials are left out" in printed
    assert set(pd.read_csv("gramian-study/models.csv").model) == {"ridge", "lasso"}


@pytest.mark.slow
def test_the_wine_data(gramian):
    printed = gramian("study", reference_file("winequality-red.csv"), "--target", "quality").stdout
    assert "11 features, on 1,599 rows" in printed
    assert pd.read_csv("gramian-study/results.csv").excess_mse.min() < 1e-5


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
    assert words in gramian("study", "table.csv", "--target", "y", "--epochs", 3).stdout


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (20, [], "with --target COLUMN"),
        (9, ["--target", "x0"], "needs 10 rows"),
        (20, ["--target", "y"], "constant"),
        (20, ["--target", "x0", "--out", "table.csv"], "is a file"),
    ],
)
def test_a_mistake_is_named_and_spares_an_earlier_report(gramian, rows, arguments, message):
    write(np.random.default_rng(0).standard_normal((rows, 2)), 1.0)
    (earlier := Path("gramian-study/report.html")).parent.mkdir()
    earlier.write_text("earlier")
    assert message in gramian("study", "table.csv", *arguments, status=1).stderr
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]
