"""Settings that every test shares."""

import gc

import jax
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from gramian._core import limits

settings.register_profile(
    "gramian",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("gramian")
# Hypothesis also draws the constants of whichever of our modules have been imported, and so its
# examples would change with the order of the tests.
providers._get_local_constants = lambda: providers._local_constants


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that the tests have imported


@pytest.fixture(params=["numpy", "compiled", "traced"])
def place(request, monkeypatch):
    """A function that hands data over so that a call runs on each backend in turn, in float64."""
    if request.param == "compiled":  # as a large problem does on an accelerator
        monkeypatch.setattr(limits, "COMPILE_CELLS", -1)
        monkeypatch.setattr(limits, "COMPILE_STEPS", -1)
        monkeypatch.setattr("gramian._data.host.stays_on_host", lambda: False)
    with jax.enable_x64(request.param == "traced"):
        yield jax.numpy.asarray if request.param == "traced" else lambda array: array
