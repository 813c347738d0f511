"""A boolean option takes only a boolean."""

import inspect

import numpy as np
import pytest

import gramian as gm
import gramian.plot

OPTIONS = [
    pytest.param(function, name, id=f"{function.__name__}-{name}")
    for module in (gm, gramian.plot)
    for function in filter(inspect.isfunction, map(vars(module).get, module.__all__))
    for name, option in inspect.signature(function).parameters.items()
    if isinstance(option.default, bool)
]


@pytest.mark.parametrize(("function", "name"), OPTIONS)
def test_anything_else_is_refused_by_name(function, name):
    for value in ("none", 1, [True]):
        with pytest.raises(TypeError, match=f"{name} must be True or False"):
            function(**{name: value})


def test_numpy_has_booleans_too():
    assert gm.ols([1, 2], [2, 5], fit_intercept=np.False_).intercept == 0
