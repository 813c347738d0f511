"""What a loss returns beside its value: new state to carry, and numbers to record."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core.frozen import PyTree, is_key, plain
from gramian._solvers.descent.parts import WithState, arrays_of, children, is_hole, trained_part


class _Slot(NamedTuple):
    """A largest part of the parameters that has state and nothing trained."""

    name: str
    #: The place of its first leaf among all leaves and holes, and the places inside it.
    first: int
    places: list[str]


def sorted_out(aux: PyTree, theta: PyTree, after: PyTree) -> tuple[PyTree, dict[str, Array]]:
    """The carried part of θ after an update, and the numbers in ``aux`` by name.

    ``after`` is the parameters as the loss left them. A part of ``aux`` replaces state of the same
    name, such as a collection of linen, or of the same structure, such as equinox's.
    """
    for place in sorted(set(_places(arrays_of(theta))) ^ set(_places(after))):
        raise ValueError(f"the loss adds or removes {place!r}: a model must keep its variables")
    carried = theta.carried if isinstance(theta, WithState) else None
    slots = list(_slots("", trained_part(theta), carried))
    new, numbers = _leaves(after), {}

    def visit(path: tuple[str, ...], node: PyTree) -> None:
        inner, name = children(node), ".".join(path)
        alike = [slot for slot in slots if slot.places == _places(node)]
        found = [slot for slot in alike if (slot.name,) == path[-1:]] or (alike if inner else [])
        if len(found) > 1:
            raise ValueError(f"the loss returns {name!r}, which fits several parts of init's state")
        if found:
            new[found[0].first : found[0].first + len(found[0].places)] = _leaves(node)
        elif inner is not None:
            for key, child in inner.items():
                visit((*path, key), child)
        elif _is_number(node) and not any(slot.name in path[:-1] for slot in slots):
            numbers[name] = node
        elif node is not None:
            raise ValueError(
                f"the loss returns {name!r}, which is neither one number to record nor the whole "
                "of a part of init that is not trained: leave it out, or mark that by trainable="
            )

    visit(() if isinstance(aux, Mapping) else ("aux",), aux)
    return None if carried is None else _renewed(carried, new), numbers


def _renewed(carried: PyTree, new: list[PyTree]) -> PyTree:
    old, structure = jax.tree.flatten(carried, is_leaf=is_hole)

    def renewed(place: str, old: Array | None, new: PyTree) -> Array | None:
        if old is None:
            return None
        if jnp.shape(new := plain(new)) != old.shape:
            raise ValueError(
                f"the loss changes the shape of {place!r} from {old.shape} to {jnp.shape(new)}"
            )
        return jnp.asarray(new, old.dtype)

    return jax.tree.unflatten(structure, map(renewed, _places(carried), old, new))


def _slots(name: str, trained: PyTree, carried: PyTree, first: int = 0) -> Iterator[_Slot]:
    if not jax.tree.leaves(carried):
        return
    if not jax.tree.leaves(trained):
        yield _Slot(name, first, _places(carried))
        return
    both = children(trained) or {}, children(carried) or {}
    for key, child in both[0].items():
        yield from _slots(key, child, both[1][key], first)
        first += len(_leaves(child))


def _leaves(tree: PyTree) -> list[PyTree]:
    return jax.tree.leaves(tree, is_leaf=is_hole)


def _places(tree: PyTree) -> list[str]:
    """They are the same for a dict and for flax's frozen one."""
    paths = jax.tree.leaves_with_path(tree, is_leaf=is_hole)
    return [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in paths]


def _is_number(node: PyTree) -> bool:
    scalar = isinstance(node, int | float) or getattr(node, "shape", None) == ()
    return scalar and not is_key(node) and jnp.isrealobj(node)
