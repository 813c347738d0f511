"""Several responses on one design, each with a fit, a status and tests of its own."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, run, xp
from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._data.dataset import Dataset
from gramian._data.host import ArrayRows, HostRows
from gramian._data.threads import narrow_blas
from gramian._data.warn import held_warnings, warn
from gramian._models.glm.fit import glm_fit
from gramian._results.estimates import Inferred
from gramian._results.glm import GLMFit
from gramian._results.glm_responses import GLMFits, GLMTests, SeparateResponses
from gramian._solvers.glm.routes import GLMSpec

#: The fields that each response has its own of.
_MEASURES = GLMTests.__dataclass_fields__.keys() - SeparateResponses.__dataclass_fields__.keys()
_MEASURES -= {"level", "cov_type", "_fit_intercept"}
_OWN_DOF = {"test_dof": "coef", "intercept_test_dof": "intercept"}


def glm_fits(data: Dataset, spec: GLMSpec, lam: Array, learn_theta: bool) -> GLMFits:
    """At ``lam``, () or (k,). One warning stands for all the responses that are doubtful."""
    lams, doubts = xp.broadcast_to(lam, data.rows.n_responses), dict[int, str]()

    def one(index: Array) -> GLMFit:
        own = spec._replace(path=spec.path._replace(lams=lams[index][None]))
        with held_warnings() as messages:
            fit = glm_fit(response_of(data, index), own, learn_theta)
        if messages:
            doubts[int(index)] = messages[0]
        return fit

    with narrow_blas(data.rows, data.rows.n_features):
        spec = spec._replace(products=run(GLMSpec.products_on, spec, data.rows))
        stack = backend.map(one, xp.arange(len(lams)))
    _warn_of(data, doubts, "The fits of {} are not OK, as status says")
    stack = stack._replace(coef=stack.coef.T, status=xp.asarray(stack.status, np.int32))
    return data.deliver(GLMFits(**vars(stack)))


def glm_tests(
    fits: GLMFits, data: Dataset, level: Array, infer: Callable[[GLMFit, Dataset], Inferred]
) -> GLMTests:
    """From ``infer`` of each response's fit on its own rows."""
    doubts, cov_types, corrected = dict[int, str](), list[str](), list[bool]()

    def one(index: Array) -> dict[str, Array]:
        with held_warnings() as messages:
            found = infer(fits._response(index), response_of(data, index))
        if messages:
            doubts[int(index)] = messages[0]
        cov_types.append(found.cov_type)
        corrected.append(found.test_dof is not None)
        own = {name: getattr(found, name) for name in (*_MEASURES, "status")}
        if found.test_dof is None:  # as another response's tests may have their own
            dof = found._degrees_of_freedom
            own |= {name: xp.full_like(getattr(found, of), dof) for name, of in _OWN_DOF.items()}
        return own

    if backend.host:
        sound = np.flatnonzero(fits.status < Status.NOT_CONVERGED)
        if not len(sound):
            raise ValueError("no response's fit has standard errors: follow gm.glm's warning")
        blank = jax.tree.map(
            lambda a: xp.full((len(fits.status), *a.shape[1:]), xp.nan),
            stack := backend.map(one, sound),
        )
        stack = jax.tree.map(lambda whole, part: backend.put(whole, sound, part), blank, stack)
    else:
        fits = jax.tree.map(xp.asarray, fits)
        stack = backend.map(one, xp.arange(len(fits.status)))
    _warn_of(data, doubts, "The tests of {} are in doubt")
    status = xp.fmax(stack.pop("status"), fits.status).astype(np.int32)
    fields = jax.tree.map(
        lambda a: xp.where(fits.status < Status.NOT_CONVERGED, xp.moveaxis(a, 0, -1), xp.nan), stack
    )
    fields |= {} if any(corrected) else dict.fromkeys(_OWN_DOF)
    joined = vars(fits._joined._replace(status=status))
    return GLMTests(
        **joined, **fields, level=level, cov_type=cov_types[0], _fit_intercept=fits._fit_intercept
    )


def response_of(data: Dataset, index: Array) -> Dataset:
    rows: Rows = data.rows
    if isinstance(rows, ArrayRows):
        rows = rows.replaced(y=np.ascontiguousarray(rows.y[:, index, None]))
    else:
        rows = rows.transformed(_column, index, rows.n_features)
        if isinstance(rows, HostRows):
            rows.n_responses = 1
    schema = data.schema and dataclasses.replace(data.schema, responses=None)
    return data._replace(rows=rows, schema=schema, vector=True)


def _column(block: Block, index: Array) -> Block:
    return block._replace(y=block.y[:, index, None])


def _warn_of(data: Dataset, doubts: dict[int, str], what: str) -> None:
    if doubts:
        first, count = min(doubts), f"{len(doubts):,} of {data.rows.n_responses:,} responses"
        name = repr(data.responses[first]) if data.responses else first
        warn(f"{what.format(count)}. For response {name}: {doubts[first]}")
