"""The parameters and the data of ``train``, checked. Their dtypes are kept."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._data.checks import check_finite
from gramian._results.descent import Descent
from gramian._solvers.descent.examples import Examples, keys_of
from gramian._solvers.descent.models import PyTree
from gramian._core.frozen import Frozen


def parse_examples(name: str, data: PyTree) -> Examples:
    def is_rows(node: object) -> bool:  # a list of numbers is one array, not a tree of scalars
        return isinstance(node, list) and all(
            np.isscalar(leaf) for leaf in jax.tree.leaves(node[:1])
        )

    def opened(path: tuple[object, ...], leaf: object) -> Array | np.ndarray:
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
    data = jax.tree.map_with_path(opened, data, is_leaf=is_rows)
    if len(lengths) != 1:
        found = " and ".join(f"{place} has {count:,}" for count, place in lengths.items())
        raise ValueError(
            f"the arrays of {name} must have equally many rows, but {found or 'there is none'}"
        )
    return Examples(data=data)


def parse_init(init: PyTree, wide: bool) -> Callable[[Array], tuple[PyTree, Frozen | None]]:
    """For a seed: the parameters that are trained, and the other leaves if there are any.

    ``init`` runs under the settings that JAX has now, as it would in the caller's own loop.
    """
    x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    if isinstance(init, Descent):
        if init.coef is not None:
            raise TypeError("init is a run of descend or sweep: pass its params to start from them")
        first = (0,) * np.ndim(init.status)
        return lambda _: (jax.tree.map(lambda leaf: leaf[first], init._own_params), init._fixed)
    if not (callable(init) and jax.tree_util.all_leaves([init])):  # a module may be callable too
        parts = _split(init, wide or x64)
        return lambda _: parts

    def made(seed: Array) -> tuple[PyTree, Frozen | None]:
        with jax.enable_x64(x64):
            return _split(init(keys_of(seed)[0]), wide or x64)

    return made


def _split(params: PyTree, wide: bool) -> tuple[PyTree, Frozen | None]:
    """Arrays of floats are trained. So are Python's, but not a module's, such as a dropout rate."""
    params = jax.tree.map(
        lambda leaf: (
            np.asarray(leaf, float if wide else np.float32) if type(leaf) is float else leaf
        ),
        params,
        is_leaf=lambda node: not isinstance(node, dict | list | tuple),
    )

    def trained(leaf: PyTree) -> bool:
        is_array = isinstance(leaf, np.ndarray | np.generic | jax.Array)
        return is_array and jnp.issubdtype(leaf.dtype, jnp.floating)

    flags = list(map(trained, jax.tree.leaves(params)))
    if not any(flags):
        raise TypeError("init has no floats to train: write 0.0 rather than 0")
    theta = jax.tree.map(lambda leaf: leaf if trained(leaf) else None, params)
    others = jax.tree.map(lambda leaf: None if trained(leaf) else leaf, params)
    return theta, None if all(flags) else Frozen(others)
