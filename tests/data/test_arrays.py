import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import D, problem

import gramian as gm

x, y = D


@pytest.mark.parametrize(
    ("X", "y", "weights", "error", "message"),
    [
        ([0, 1, np.nan, 3], y, None, ValueError, "X has NaN at row 2, column 0"),
        (x, [1, np.inf, 2, 6], None, ValueError, "y has infinity at row 1"),
        (x, y[:3], None, ValueError, "X has 4 rows but y has 3"),
        (np.empty((0, 2)), [], None, ValueError, "X has no rows"),
        (x, np.empty((4, 0)), None, ValueError, "y has no columns"),
        (x, y, [1, -2, 1, 1], ValueError, "weights has the negative value -2 at row 1"),
        (x, y, [1, 1, np.nan, 1], ValueError, "weights has NaN at row 2"),
        (x, y, [0, 0, 0, 0], ValueError, "all zero"),
        (x, y, [1, 1], ValueError, r"weights must have shape \(4,\)"),
        ([[0, 1], [1, "a"]], [1, 2], None, TypeError, "X has the text 'a' at row 1, column 1"),
        ([0, None, 2, 3], y, None, TypeError, "X has None at row 1"),
        ([[0, 1], [1]], [1, 2], None, ValueError, "row 1 has 1 values and row 0 has 2"),
        (x * 1j, y, None, TypeError, "complex128"),
        (np.ma.masked_equal(x, 2), y, None, ValueError, "masked value at row 2"),
        (np.zeros((4, 1, 1)), y, None, ValueError, r"shape is \(4, 1, 1\)"),
        (x * 1e200, y, None, ValueError, "overflow"),
        (x, None, None, TypeError, "y is missing"),
    ],
)
def test_bad_input_is_named(X, y, weights, error, message):
    with pytest.raises(error, match=message):
        gm.moments(X, y, weights=weights)


def test_a_late_nan_is_placed():
    X, y = problem(n=5000)
    X[4321, 2] = np.nan
    for call in (gm.moments, lambda X, y: gm.predict(gm.Params(np.ones(4), 0.0), X)):
        with pytest.raises(ValueError, match="row 4321, column 2"):
            call(X, y)


def test_numpy_in_is_float64_numpy_out_and_changes_nothing():
    X, y = (a.astype(np.float32) for a in problem())
    X.flags.writeable = y.flags.writeable = False
    m = gm.moments(X, y)
    assert type(m.xx) is np.ndarray
    assert m.xx.dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_jax_in_is_jax_out_in_the_callers_dtype():
    assert gm.moments(jnp.arange(4), jnp.arange(4)).xx.dtype == jnp.float32
    with jax.enable_x64(True):
        assert gm.moments(jnp.asarray(x, jnp.float32), y).xx.dtype == jnp.float32
        assert gm.moments(jnp.asarray(x), y).xx.dtype == jnp.float64


def test_numpy_data_inside_a_callers_jit_keep_float64():
    assert jax.jit(lambda a: a * gm.moments(x + 1e14, y).xx[0, 0])(1.0) == 5


def test_a_new_row_count_does_not_compile():
    gm.moments(*problem(n=3000))
    with jax.no_tracing(True):
        assert gm.moments(*problem(n=7777)).count == 7777
