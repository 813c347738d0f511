import itertools

import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gramian._core.backend import NUMPY, Backend, using
from gramian._core.tails import critical_value, f_tail

pytestmark = pytest.mark.parametrize("backend", [NUMPY, Backend()], ids=["numpy", "traced"])


def on(backend, function, arguments):
    with using(backend):
        return backend.map(lambda item: function(*item), tuple(arguments))


@jax.enable_x64(True)
@mpmath.workdps(40)
def test_tails_match_mpmath(backend):
    cases = list(itertools.product([1e-9, 0.3, 1, 2.5, 4], [1, 2, 7, 100], [1, 2, 30, 10**4]))
    cases += [(1e100, 1, 2), (1e9, 3, 30), (35, 1, 10**4), (30, 1, 10**7)]
    exact = [
        mpmath.betainc(d / 2, n / 2, 0, d / (d + n * mpmath.mpf(root) ** 2), regularized=True)
        for root, n, d in cases
    ]
    found = on(backend, f_tail, np.array(cases, float).T)
    assert_allclose(found, np.array(exact, float), rtol=1e-11)


@jax.enable_x64(True)
def test_critical_values_match_scipy(backend):
    level, dof = np.array(list(itertools.product([0.01, 0.5, 0.95, 1 - 1e-9], [1, 2, 30, 1e8]))).T
    found = on(backend, critical_value, (level, dof))
    assert_allclose(found, stats.t.isf((1 - level) / 2, dof), rtol=1e-10)
