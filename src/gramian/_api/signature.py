"""Public functions whose arguments are declared once, as the fields of a frozen dataclass."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
A = TypeVar("A")
R = TypeVar("R")


def takes(arguments: Callable[P, A]) -> Callable[[Callable[[A], R]], Callable[P, R]]:
    """Give a function of one such object the signature of the object's class."""

    def decorate(function: Callable[[A], R]) -> Callable[P, R]:
        returns = function.__annotations__["return"]
        signature = inspect.signature(arguments).replace(return_annotation=returns)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(arguments(*args, **kwargs))

        vars(call)["__signature__"] = signature
        return call

    return decorate
