"""Parts of the data, or data and a model, brought to one order of columns, levels and responses."""

import itertools
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TypeVar

import numpy as np
from jax import Array

from gramian._core.backend import run
from gramian._core.factor import Factor
from gramian._core.moments import Moments
from gramian._core.schema import Column, Schema
from gramian._core.summary import Summary
from gramian._data.encoding import UnseenLevel, encode, find_column, with_levels
from gramian._data.messages import listing

Digest = TypeVar("Digest", bound=Summary)


def with_responses(schema: Schema | None, names: tuple[str, ...] | None) -> Schema | None:
    return replace(schema or Schema((), positional=True), responses=names) if names else schema


def responses_of(schema: Schema | None) -> tuple[str, ...] | None:
    return None if schema is None else schema.responses


def match_responses(
    given: tuple[str, ...] | None, known: tuple[str, ...] | None, *, strict: bool = False
) -> tuple[str, ...] | None:
    """The order for the ``given`` responses. Unless ``strict``, all-new names go by position."""
    if not (given and known) or sorted(given) == sorted(known):
        return known or given
    if strict or set(given) & set(known):
        raise ValueError(f"the responses are {listing(given)} here, and {listing(known)} before")
    return given


def common_schema(schemas: Sequence[Schema]) -> Schema:
    """The first schema that names its columns, with the levels of all."""
    common, responses = next(filter(None, schemas), schemas[0]), None
    for schema in filter(None, schemas):
        if odd := {c.name for c in schema.columns} ^ {c.name for c in common.columns}:
            raise ValueError(f"cannot merge: only some parts have {listing(sorted(odd))}")
        if len({schema.target, common.target} - {None}) > 1:
            raise ValueError(
                f"cannot merge rows whose responses are {common.target!r} and {schema.target!r}"
            )
        if (common.imputes or schema.imputes) and set(common.columns) != set(schema.columns):
            raise ValueError("cannot merge parts that were imputed apart: impute the whole frame")
        common = with_levels(common, schema)
    for schema in schemas:
        responses = match_responses(schema.responses, responses, strict=True)
    return replace(common, responses=responses)


def aligned(summary: Digest, schema: Schema) -> Digest:
    """The summary, which has its response axis, as if its rows had been encoded by ``schema``."""
    own, summary = summary._schema, summary._replace(_schema=None)
    if own and schema and own.formula != schema.formula:
        raise ValueError(
            "the formulas differ, or what they learnt from their rows does: give splines their "
            "knots and bounds and C its levels, or pass all parts as one stream"
        )
    if own is not None and own.responses and schema.responses not in (None, own.responses):
        order = np.array([own.responses.index(name) for name in schema.responses or ()])
        parts = (f.name for f in fields(summary) if f.metadata.get("per_response"))
        summary = summary._replace(**{name: getattr(summary, name)[..., order] for name in parts})
    if not own or own.columns == schema.columns:
        return summary
    return run(_recoded, summary, *(a.astype(summary.weight.dtype) for a in recoding(own, schema)))


def recoding(old: Schema, new: Schema) -> tuple[np.ndarray, np.ndarray]:
    """A and b such that rows x encoded by ``old`` are x A + b encoded by ``new``.

    The map is affine because a reference level's indicator is 1 less the others.
    """
    A, b = np.zeros((len(old.features), len(new.features))), np.zeros(len(new.features))
    sources = {column.name: (column, span) for column, span in spans(old)}
    for column, into in spans(new):
        source, span = sources[find_column(column.name, sources)]
        if source.levels is None and column.levels is None:
            A[span, into] = 1
        elif source.levels is None or column.levels is None:
            raise ValueError(f"column {column.name!r} holds numbers in one part, levels in another")
        elif unseen := [level for level in source.levels if level not in column.levels]:
            raise UnseenLevel(column, unseen[0])
        else:
            places = np.array([[column.levels.index(level)] for level in source.levels])
            rows = encode(places, Schema((column,)))
            b[into] = rows[0] * source.reference
            A[span, into] = rows[source.reference :] - b[into]
    return A, b


def spans(schema: Schema) -> list[tuple[Column, slice]]:
    """Each column, and where its features lie."""
    ends = itertools.accumulate((len(column.features) for column in schema.columns), initial=0)
    return list(
        zip(schema.columns, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)
    )


def _recoded(summary: Digest, A: Array, b: Array) -> Digest:
    if isinstance(summary, Moments):
        products = {"xx": A.T @ summary.xx @ A, "xy": A.T @ summary.xy}
    else:
        assert isinstance(summary, Factor)
        products = {"rx": summary.rx @ A}
    origin, offset = summary._x_origin @ A + b, summary._x_offset @ A
    return summary._replace(_x_origin=origin, _x_offset=offset, **products)
