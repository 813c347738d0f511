"""Public functions whose arguments are declared once, as the fields of a frozen dataclass."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import ParamSpec, TypeAlias, TypeVar

P = ParamSpec("P")
A = TypeVar("A")
R = TypeVar("R")
#: The arguments that a call gave, as opposed to those left at their defaults.
Named: TypeAlias = Collection[str]


def takes(arguments: Callable[P, A]) -> Callable[[Callable[[A, Named], R]], Callable[P, R]]:
    """Give a function of such an object, and of the names given, the signature of its class."""

    def decorate(function: Callable[[A, Named], R]) -> Callable[P, R]:
        returns = function.__annotations__["return"]
        signature = inspect.signature(arguments).replace(return_annotation=returns)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                named = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(arguments(*args, **kwargs), named)

        vars(call)["__signature__"] = signature
        return call

    return decorate
