import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian._core.loss import LOSSES, loss_named


@pytest.mark.parametrize("name", LOSSES)
def test_the_derivatives_are_those_of_the_value(name):
    loss, h = loss_named(name, delta=0.7, quantile=0.9), 1e-6
    eta, y = np.linspace(-2, 2, 8), np.full(8, 0.5)
    for function, derivative in (loss.value, loss.gradient), (loss.gradient, loss.curvature):
        slope = (function(eta + h, y) - function(eta - h, y)) / (2 * h)
        assert_allclose(derivative(eta, y), slope, atol=1e-7)
    assert (loss.working_weights(eta, y) > 0).all()


def test_an_unknown_loss_is_refused():
    with pytest.raises(ValueError, match=r"one of 'squared', 'huber', 'quantile'.*not 'hubber'"):
        gm.descend(np.eye(3), np.ones(3), loss="hubber")
