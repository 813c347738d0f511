"""The parameters and the data of ``train``, checked. Their dtypes are kept."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gramian._core.frozen import Frozen, PyTree, is_key, plain
from gramian._data.checks import check_finite
from gramian._data.kinds import is_stream
from gramian._data.messages import READ_AGAIN
from gramian._solvers.descent.example_stream import ExampleStream, joined_examples
from gramian._solvers.descent.examples import Examples, keys_of
from gramian._solvers.descent.parts import (
    WithState,
    as_pytree,
    children,
    is_a,
    is_graph,
    is_hole,
    is_module,
    modules_of,
)


def parse_examples(name: str, data: PyTree) -> Examples | ExampleStream:
    if isinstance(data, Iterator):
        raise ValueError(
            f"{name} is read in every epoch, and an iterator is spent after one pass: {READ_AGAIN}"
        )
    if isinstance(data, list) and data and all(map(_is_batch, data)):
        return Examples(data=joined_examples(list(_batches(name, data))))
    if not (
        is_stream(data) and jax.tree_util.all_leaves([data]) and not isinstance(data, Sequence)
    ):
        return Examples(data=_arrays(name, data))
    stream = ExampleStream(lambda: _batches(name, data() if callable(data) else data))
    if not stream.n_rows:
        raise ValueError(f"{name} has no batches")
    return stream


def _is_batch(item: object) -> bool:
    """A tuple or a dict of arrays."""
    return isinstance(item, tuple | Mapping) and all(np.ndim(a) for a in jax.tree.leaves(item))


def _batches(name: str, source: Iterable[PyTree]) -> Iterator[PyTree]:
    first = None
    for i, given in enumerate(source):
        batch = jax.tree.map(np.asarray, _arrays(f"batch {i} of {name}", given))
        form = jax.tree.map(lambda a: f"{a.dtype}{list(a.shape[1:])}", batch)
        if form != (first := first or form):
            raise ValueError(f"the rows of batch {i} of {name} are {form}, and the first's {first}")
        yield batch


def _arrays(name: str, data: PyTree) -> PyTree:
    def is_rows(node: object) -> bool:  # a list of numbers is one array, not a tree of scalars
        return isinstance(node, list) and all(
            np.isscalar(leaf) for leaf in jax.tree.leaves(node[:1])
        )

    def checked(path: tuple[object, ...], leaf: object) -> Array | np.ndarray:
        place = name + jax.tree_util.keystr(path)
        array: Array | np.ndarray
        if isinstance(leaf, jax.Array):
            array = leaf
        elif (array := np.asarray(leaf)).dtype.kind in "OSUTMm":
            raise TypeError(f"{place} holds {array.dtype} values: convert them to numbers")
        elif array.ndim and array.dtype.kind == "f":
            check_finite(place, array)
        if array.ndim == 0 or len(array) == 0:
            raise ValueError(f"{place} has no rows: each array of the data has its rows first")
        lengths.setdefault(len(array), place)
        return array

    lengths: dict[int, str] = {}
    data = jax.tree.map_with_path(checked, data, is_leaf=is_rows)
    if len(lengths) != 1:
        found = " and ".join(f"{place} has {count:,}" for count, place in lengths.items())
        raise ValueError(
            f"the arrays of {name} must have equally many rows, but {found or 'there is none'}"
        )
    return data


#: θ, and the leaves that are no part of it if there are any.
Parts: TypeAlias = tuple[PyTree, Frozen | None]


def parse_init(init: PyTree, trainable: PyTree, wide: bool) -> Callable[[ArrayLike], Parts]:
    """For a seed. ``init`` runs under JAX's present settings, as in the caller's own loop."""
    x64 = has_x64()
    if not is_function(init):
        parts = _split(init, trainable, wide or x64)
        return lambda _: parts

    def made(seed: ArrayLike) -> Parts:
        with jax.enable_x64(x64):
            return _split(init(keys_of(seed)[0]), trainable, wide or x64)

    return made


def has_x64() -> bool:
    return jax.dtypes.canonicalize_dtype(float) == np.float64


def is_function(given: object) -> bool:
    """A module may be callable too."""
    return callable(given) and jax.tree_util.all_leaves([given]) and not is_module(given)


def _split(params: PyTree, trainable: PyTree, wide: bool) -> Parts:
    """Python's floats count as arrays, but not a module's, such as a dropout rate."""
    params = jax.tree.map(
        lambda leaf: (
            np.asarray(leaf, float if wide else np.float32) if type(leaf) is float else leaf
        ),
        params,
        is_leaf=lambda node: not isinstance(node, dict | list | tuple),
    )
    tree, mask = as_pytree(params), trainable(params) if is_function(trainable) else trainable
    mask, loose = True if mask is None else mask, set(map(id, jax.tree.leaves(params, is_module)))
    if is_graph(tree):
        tree = jax.tree.map(lambda a: jnp.asarray(a) if isinstance(a, int | float) else a, tree)
        mask = {"state": as_pytree(mask)["state"] if modules_of(mask) else mask}
    leaves, structure = jax.tree.flatten(tree, is_leaf=is_hole)
    trained, carried, fixed = (list[object]([None] * len(leaves)) for _ in range(3))
    for i, (place, is_state, is_param) in enumerate(_roles(tree, mask, "init", False, False)):
        leaf = leaves[i]
        if not isinstance(leaf, np.ndarray | np.generic | jax.Array):
            fixed[i] = leaf
        elif is_state or (is_graph(tree) and not is_param and id(leaf) not in loose):
            carried[i] = plain(leaf)
            fixed[i] = str(jax.random.key_impl(leaves[i])) if is_key(leaf) else None
        elif jnp.issubdtype(leaf.dtype, jnp.complexfloating):
            raise TypeError(f"{place} is complex: train its real and imaginary parts as two arrays")
        else:
            (trained if jnp.issubdtype(leaf.dtype, jnp.floating) else fixed)[i] = leaf
    theta, state, others = (jax.tree.unflatten(structure, p) for p in (trained, carried, fixed))
    if not jax.tree.leaves(theta):
        hint = "write 0.0 rather than 0" if trainable is None else "check trainable"
        raise TypeError(f"init has no floats to train: {hint}")
    theta = WithState(theta, state) if jax.tree.leaves(state) else theta
    return theta, Frozen(others) if jax.tree.leaves(others) else None


def _roles(
    node: PyTree, mask: PyTree, place: str, is_state: bool, is_param: bool
) -> Iterator[tuple[str, bool, bool]]:
    """For each leaf and hole: whether its library or the mask calls it state, and nnx a Param."""
    is_param |= is_a(node, "flax.nnx", "Param")
    is_state |= is_a(node, "equinox.nn", "State")
    is_state |= is_a(node, "flax.nnx", "Variable") and not is_param
    inner, masks = children(node), children(mask)
    if masks is None and node is not None and not isinstance(mask, bool | np.bool_):
        raise TypeError(f"trainable must hold True or False for {place}, not {mask!r:.40}")
    for key in sorted((masks or {}).keys() - (inner or {}).keys()):
        raise ValueError(f"trainable has {key!r}, which {place} lacks")
    if inner is None:
        yield place, is_state or not mask, is_param
        return
    # The variables of linen are collections, of which one is trained.
    linen = isinstance(node, Mapping) and "params" in inner and not is_a(node, "flax.nnx", "State")
    linen = linen and all(isinstance(child, Mapping) for child in inner.values())
    for key, child in inner.items():
        own = mask if masks is None else masks.get(key, True)
        yield from _roles(
            child, own, f"{place}.{key}", is_state or (linen and key != "params"), is_param
        )
