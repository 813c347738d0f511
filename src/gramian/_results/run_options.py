"""The options that a run of descent keeps, in order to be continued with them."""

from collections.abc import Mapping

import jax

from gramian._core.frozen import Frozen


@jax.tree_util.register_pytree_node_class
class RunOptions:
    """``plain`` are those that a file can hold, and ``lost`` the names of the others.

    Some of those, such as functions, are still ``at_hand``. They are left behind in a file, in a
    pickle and in any transformation by JAX, whose caches would hand back another result's.
    """

    _fields = "plain", "lost"

    plain: dict[str, object]
    lost: tuple[str, ...]

    def __init__(
        self,
        plain: dict[str, object],
        lost: tuple[str, ...],
        at_hand: Mapping[str, object] | None = None,
    ) -> None:
        self.plain, self.lost, self.known = plain, lost, plain | dict(at_hand or {})
        self._frozen = Frozen((plain, lost))

    def tree_flatten(self) -> tuple[tuple[()], Frozen]:
        return (), self._frozen

    @classmethod
    def tree_unflatten(cls, frozen: Frozen, _: object) -> "RunOptions":
        options = cls(*frozen.value)
        options._frozen = frozen  # whose hash is known
        return options
