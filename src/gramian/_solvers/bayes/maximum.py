"""The maximum of a dear function of one number: a coarse grid, then parabolas near its best."""

from collections.abc import Callable

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.rows import T

_GRID, _MOST = 8, 40

#: The state, the places and values so far, and their number.
Search = tuple[T, Array, Array, Array]


def maximum(
    function: Callable[[T, Array], tuple[T, Array]], state: T, low: Array, high: Array, tol: Array
) -> Array:
    """Its place, to about ``tol``.

    Each call of ``function`` gets the state that the last one left, to start from.
    """
    grid = xp.linspace(low, high, _GRID)

    def evaluate(search: Search[T]) -> Search[T]:
        state, places, values, count = search
        place = xp.where(count < _GRID, grid[xp.minimum(count, _GRID - 1)], _next(places, values))
        state, value = function(state, place)
        value = xp.where(xp.isnan(value), -xp.inf, value)
        return (
            state,
            backend.put(places, count, place),
            backend.put(values, count, value),
            count + 1,
        )

    def going(search: Search[T]) -> Array:
        _, places, values, count = search
        step = abs(_next(places, values) - places[xp.argmax(values)])
        return (count < _GRID) | ((count < _MOST) & (step > tol))

    empty = xp.full(_MOST, low), xp.full(_MOST, -xp.inf, low.dtype)
    _, places, values, _ = backend.while_loop(going, evaluate, (state, *empty, xp.int32(0)))
    return places[xp.argmax(values)]


def _next(places: Array, values: Array) -> Array:
    """The top of the parabola through the best three, if it lies between the best's neighbours."""
    order = xp.argsort(-values)[:3]
    (x, a, b), (f, fa, fb) = places[order], values[order]
    left, right = (
        xp.where(places < x, places, -xp.inf).max(),
        xp.where(places > x, places, xp.inf).min(),
    )
    slope = (fa - f) / (a - x)
    bend = ((fb - f) / (b - x) - slope) / (b - a)
    top = (x + a - slope / bend) / 2
    middle = (x + xp.where(x - left > right - x, left, right)) / 2
    inside = xp.where((bend < 0) & (left < top) & (top < right), top, middle)
    return xp.where(xp.isfinite(right - left), inside, x)
