"""Moments or QR factors that users merge."""

import functools
from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np

from gramian._core import summary
from gramian._core.backend import run
from gramian._core.factor import Factor
from gramian._core.moments import Moments
from gramian._core.record import add_response_axis, drop_response_axis
from gramian._data.alignment import aligned, common_schema
from gramian._data.checks import in_dtype
from gramian._data.dataset import export
from gramian._models.entry import backend_for

S = TypeVar("S", Moments, Factor)


def merged_summary(first: S, others: Sequence[S]) -> S:
    parts: list[S] = [first]
    parts += others
    for part in parts:
        if not isinstance(part, Moments | Factor) or type(part) is not type(first):
            kinds = ", ".join(sorted({type(part).__name__ for part in parts}))
            raise TypeError(f"merge takes all Moments or all Factors, but was given {kinds}")
    schemas = [part._schema for part in parts if part._schema is not None]
    schema = common_schema(schemas) if schemas else None
    responses = [np.shape(part._y_origin)[np.ndim(part.weight) :] for part in parts]
    with backend_for(parts):
        parsed = [in_dtype(part) for part in parts]
        parsed = [s if k else add_response_axis(s) for s, k in zip(parsed, responses, strict=True)]
        parsed = [run(_unstacked, s) if np.ndim(s.weight) else s for s in parsed]
        parsed = [aligned(part, schema) if schema is not None else part for part in parsed]
        shapes = [(s._x_origin.shape, k) for s, k in zip(parsed, responses, strict=True)]
        if other := next((shape for shape in shapes if shape != shapes[0]), None):
            raise ValueError(f"cannot merge rows of (X, y) shaped {shapes[0]} and {other}")
        merged = export(functools.reduce(functools.partial(run, summary.merge), parsed))
        merged = merged._replace(_schema=schema)
        return merged if responses[0] else export(drop_response_axis(merged))


def _unstacked(stack: S) -> S:
    count, axes = np.size(stack.weight), np.ndim(stack.weight)
    return summary.merged_stack(jax.tree.map(lambda a: a.reshape(count, *a.shape[axes:]), stack))
