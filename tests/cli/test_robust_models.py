import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from _gramian_cli import limits

FIT = "fit", "table.csv", "--target", "y", "--model"


@pytest.mark.parametrize("model", ["quantile", "huber"])
def test_a_streamed_file_is_fitted_saved_and_applied(gramian, table, model, monkeypatch):
    monkeypatch.setattr(limits, "HELD_VALUES", 10)
    assert "80% lower" in gramian(*FIT, model, "--level", 0.8, "--save", "model").stdout
    predicted = pd.read_csv(io.StringIO(gramian("predict", "model", "table.csv").stdout))
    expected = gm.predict(getattr(gm, model)(table, "y"), table)
    assert_allclose(predicted["prediction"], expected, atol=1e-9)


def test_mistakes_name_their_flags(gramian, table, monkeypatch):
    assert "between 0 and 1" in gramian(*FIT, "quantile", "--quantile", 90, status=1).stderr
    assert "does not apply" in gramian(*FIT, "huber", "--quantile", 0.9, status=1).stderr
    monkeypatch.setattr(limits, "MAX_VALUES", 100)
    assert "--columns" in gramian(*FIT, "huber", status=1).stderr
