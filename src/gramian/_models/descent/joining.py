"""The outcomes of groups of runs as one. A run holds zeros for others' optimisers and models."""

from typing import TypeVar

import jax
from jax import Array

from gramian._core.backend import xp
from gramian._core.frozen import PyTree
from gramian._core.record import Record, Values
from gramian._solvers.descent.outcome import Outcome

R = TypeVar("R", bound=Record)


def joined(
    parts: list[Outcome],
    order: Array,
    shape: tuple[int, ...],
    owners: tuple[str, ...],
    models: tuple[str, ...],
) -> Outcome:
    """On the grid's axes. ``owners`` and ``models`` name each group's, if there are several."""
    ends, counts = [part.checkpoint for part in parts], [part.counts for part in parts]
    parts = [
        part._replace(
            checkpoint=_with_all_fields(part.checkpoint, ends, part),
            counts=_with_all_fields(part.counts, counts, part),
        )
        for part in parts
    ]
    if any(owners):
        parts = _with_all_states(parts, owners, models)
    if any(models):
        parts = _with_all_models(parts, models)

    def on_grid(*leaves: Array) -> Array:
        # Only histories differ in length, along the axis that follows the seeds and the runs.
        most = max(leaf.shape[2:] for leaf in leaves)
        even = [
            leaf if leaf.shape[2:] == most else leaf.take(xp.arange(most[0]), 2, mode="clip")
            for leaf in leaves
        ]
        whole = even[0] if len(even) == 1 else xp.concatenate(even, 1)[:, order]
        return whole.swapaxes(0, 1).reshape((*shape, *most))

    return jax.tree.map(on_grid, *parts)


def _with_all_fields(own: R, others: list[R], part: Outcome) -> R:
    """With zeros for what only other groups count, or keep in order to continue."""
    lacking = [name for name, value in vars(own).items() if value is None]
    found = {k: v for other in others for k in lacking if (v := getattr(other, k)) is not None}
    return own._replace(**_zeros(found, part))


def _with_all_states(
    parts: list[Outcome], owners: tuple[str, ...], models: tuple[str, ...]
) -> list[Outcome]:
    """Each group with the state of every optimiser of its model."""
    states = [
        {
            f"{owner}/{key}": leaf
            for key, leaf in zip(end.opt_names or (), end.opt_state, strict=True)
        }
        for owner, end in zip(owners, (part.checkpoint for part in parts), strict=True)
    ]

    def filled(part: Outcome, state: dict[str, Values], model: str) -> Outcome:
        kin = (other for other, name in zip(states, models, strict=True) if name == model)
        every = {key: _zeros(leaf, part) for other in kin for key, leaf in other.items()} | state
        end = part.checkpoint._replace(opt_state=tuple(every.values()), opt_names=tuple(every))
        return part._replace(checkpoint=end)

    return list(map(filled, parts, states, models))


def _with_all_models(parts: list[Outcome], names: tuple[str, ...]) -> list[Outcome]:
    """Each group with the parameters and the state of every model. ``names`` are their own."""
    samples = dict(zip(names, parts, strict=True))

    def filled(part: Outcome, own: str) -> Outcome:
        each = {
            name: part if name == own else _zeros(sample, part) for name, sample in samples.items()
        }
        ends = {name: one.checkpoint for name, one in each.items()}

        def in_turn(field: str) -> tuple[Values, ...]:
            return tuple(leaf for end in ends.values() for leaf in getattr(end, field))

        end = part.checkpoint._replace(
            theta=in_turn("theta"),
            best=in_turn("best"),
            average=part.checkpoint.average and in_turn("average"),
            opt_state=in_turn("opt_state"),
            opt_names=tuple(f"{n}/{key}" for n, end in ends.items() for key in end.opt_names or ()),
            models=tuple((n, len(end.theta), len(end.opt_state)) for n, end in ends.items()),
        )
        path = None if part.path is None else {name: one.path for name, one in each.items()}
        params = {name: one.params for name, one in each.items()}
        return part._replace(params=params, path=path, checkpoint=end)

    return list(map(filled, parts, names))


def _zeros(tree: PyTree, part: Outcome) -> PyTree:
    """Like another group's ``tree``, for the seeds and the runs of this ``part``."""
    return jax.tree.map(lambda a: xp.zeros(part.loss.shape + a.shape[2:], a.dtype), tree)
