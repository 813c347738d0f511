"""scikit-learn's own conformance suite. Its many shapes each compile, so most of it is slow."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from gramian import sklearn as estimators

# The checks fit noise, constants and wide data, of which gramian rightly warns.
pytestmark = pytest.mark.filterwarnings("ignore::gramian.FitWarning")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The least populated class")
@parametrize_with_checks([getattr(estimators, name)() for name in estimators.__all__])
def test_every_estimator_passes_every_check(estimator, check):
    check(estimator)


@parametrize_with_checks([estimators.Ridge()], legacy=False)
def test_the_shared_interface(estimator, check):
    check(estimator)
