"""A user's parameters in parts: the arrays that are trained, those that are carried, and the rest.

Each part has the structure of the whole, with None in place of the others' leaves.
"""

import sys
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gramian._core.frozen import Frozen, PyTree

#: Modules of flax's nnx are a graph, which is held as a dict of this and its "state".
GRAPH = "nnx.GraphDef"


class WithState(NamedTuple):
    """θ with arrays that are not trained. A gradient has their next values as its ``carried``."""

    trained: PyTree
    carried: PyTree


def trained_part(theta: PyTree) -> PyTree:
    return theta.trained if isinstance(theta, WithState) else theta


def with_trained(theta: PyTree, trained: PyTree) -> PyTree:
    return theta._replace(trained=trained) if isinstance(theta, WithState) else trained


def is_hole(node: object) -> bool:
    return node is None


def arrays_of(theta: PyTree) -> PyTree:
    """The trained and the carried, as one pytree."""
    if not isinstance(theta, WithState):
        return theta
    return jax.tree.map(lambda a, b: b if a is None else a, *theta, is_leaf=is_hole)


def in_parts(arrays: PyTree, like: PyTree) -> PyTree:
    """The inverse of ``arrays_of``, for a θ with the parts of this one."""
    if not isinstance(like, WithState):
        return arrays
    return WithState(
        *(
            jax.tree.map(lambda a, b: None if a is None else b, part, arrays, is_leaf=is_hole)
            for part in like
        )
    )


def assembled(arrays: PyTree, fixed: Frozen | None) -> PyTree:
    """The user's own object. Where both have a leaf, they are a random key's integers and kind."""

    def leaf(array: PyTree, other: PyTree) -> PyTree:
        if array is None or other is None:
            return other if array is None else array
        return jax.random.wrap_key_data(array, impl=other)

    tree = arrays if fixed is None else jax.tree.map(leaf, arrays, fixed.value, is_leaf=is_hole)
    if not is_graph(tree):
        return tree
    # A module changes its arrays in place, if they are NumPy's.
    return _nnx().merge(tree[GRAPH], jax.tree.map(jnp.asarray, tree["state"]))


def as_pytree(params: PyTree) -> PyTree:
    """With a graph taken apart, so that a variable which its modules share is one leaf."""
    if not modules_of(params):
        return params
    return dict(zip((GRAPH, "state"), _nnx().split(params), strict=True))


def is_graph(tree: PyTree) -> bool:
    return type(tree) is dict and GRAPH in tree


def modules_of(params: PyTree) -> list[PyTree]:
    """The outermost modules of nnx."""
    return [node for node in jax.tree.leaves(params, is_leaf=is_module) if is_module(node)]


def is_module(node: object) -> bool:
    return is_a(node, "flax.nnx", "Module")


def is_a(node: object, library: str, kind: str) -> bool:
    """For a library that we do not depend on. If it was not imported, it has no objects."""
    return isinstance(node, getattr(sys.modules.get(library), kind, ()))


def children(node: PyTree) -> dict[str, PyTree] | None:
    """By their keys as text; None for a leaf or a hole."""
    found = jax.tree.leaves_with_path(
        node, is_leaf=lambda inner: inner is not node or is_hole(inner)
    )
    if found and not found[0][0]:
        return None
    return {jax.tree_util.keystr(path, simple=True): child for path, child in found}


def _nnx() -> ModuleType:
    return sys.modules["flax.nnx"]
