"""The optimisers that the command knows by name."""

from typing import Any, NamedTuple

import optax

from _gramian_cli.arguments import OptimizerName


class Recipe(NamedTuple):
    """A factory's name in optax, and its options."""

    factory: str
    options: dict[str, float]

    @property
    def arguments(self) -> dict[str, Any]:
        """For ``gm.descend`` or ``gm.sweep``."""
        return {"optimizer": getattr(optax, self.factory), "optimizer_options": self.options}


OPTIMIZERS: dict[OptimizerName, Recipe] = {
    "sgd": Recipe("sgd", {}),
    "momentum": Recipe("sgd", {"momentum": 0.9}),
    "nesterov": Recipe("sgd", {"momentum": 0.9, "nesterov": True}),
    "adam": Recipe("adam", {}),
    "rmsprop": Recipe("rmsprop", {}),
    "adagrad": Recipe("adagrad", {}),
    "lion": Recipe("lion", {"weight_decay": 0.0}),
}
