import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Bare axes, which must still be fit to draw when the test is over."""
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()
