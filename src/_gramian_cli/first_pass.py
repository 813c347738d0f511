"""A table's moments, taken while it is first read and its levels are still turning up."""

from collections.abc import Iterator
from dataclasses import replace

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.tables.table import Table
from gramian._for_command import (
    NARROW,
    Batch,
    Coded,
    Schema,
    add_response_axis,
    aligned,
    backend_for,
    in_threads,
    one_blas_thread,
)


def early_moments(batches: Iterator[tuple[Batch, Schema]]) -> gm.Moments | None:
    """None if they are better left to a pass of their own. Then some batches remain."""
    total = None
    with one_blas_thread():
        for part in in_threads(_moments, batches, limits.FILE_THREADS):
            if part is None:
                return None
            total = part if total is None else gm.merge(total, part)
    return total


def settled(moments: gm.Moments, table: Table) -> gm.Moments:
    """In the table's own features, with a response axis."""
    assert moments._schema is not None
    columns = list(moments._schema.columns)
    for j, final in enumerate(table.schema.columns):
        if final.levels:  # each label is spelt as the level that it became
            places = table.lookups[j][: len(columns[j].features)]
            columns[j] = replace(columns[j], levels=tuple(final.levels[int(i)] for i in places))
    with backend_for(moments):
        moments = add_response_axis(moments)._replace(_schema=Schema(tuple(columns)))
        return aligned(moments, table.schema)


def _moments(item: tuple[Batch, Schema]) -> gm.Moments | None:
    (values, y, *weights), schema = item
    if (X := Coded(values, schema)).shape[1] > NARROW:  # each new level costs a recoding
        return None
    try:
        return gm.moments(X, y, weights=weights[0] if weights else None)._replace(_schema=schema)
    except ValueError:  # weights of zero, or an overflow: the fit will say whether it matters
        return None
