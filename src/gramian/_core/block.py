"""The unit in which rows reach a kernel."""

from typing import Any, NamedTuple


class Block(NamedTuple):
    """``X`` (b, p), ``y`` (b, k) and weights ``w`` (b,). Padding is finite and has weight zero."""

    X: Any
    y: Any
    w: Any
