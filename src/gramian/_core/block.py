"""The unit in which rows reach a kernel."""

from typing import NamedTuple

from jax import Array


class Block(NamedTuple):
    """``X`` (b, p), ``y`` (b, k) and weights ``w`` (b,). Padding is finite and has weight zero."""

    X: Array
    y: Array
    w: Array
