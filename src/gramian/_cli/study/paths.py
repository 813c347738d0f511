"""The first updates of each kind of descent, on a model small enough to draw."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

import gramian as gm
from gramian._cli.study.rates import mini_batch_size
from gramian._cli.study.subject import Subject
from gramian._core.backend import NUMPY, compiled, using

UPDATES, RATE = 100, 0.03


class Paths(NamedTuple):
    """Points in a plane of two parameters, where the MSE has the Hessian 2 ``gram``."""

    paths: dict[str, np.ndarray]
    gram: np.ndarray
    minimum: np.ndarray
    axis_names: list[str]
    features: list[str]


def first_updates(subject: Subject, seed: int) -> Paths:
    """On the two standardised features that matter most, or on the intercept and the only one."""
    X, y, weights = subject.sample
    share = np.ones(len(y)) if weights is None else weights
    share = share / share.sum()
    chosen = _strongest(subject)
    Z = X[:, chosen] - share @ X[:, chosen]
    deviations = np.sqrt(share @ Z**2)
    Z /= np.where(deviations > 0, deviations, 1)
    features = [subject.features[j] for j in chosen]
    names = features
    if len(chosen) == 2:
        y, plane = y - share @ y, Z
    else:
        names, plane = ["intercept", *names], np.c_[np.ones(len(y)), Z]
    gram = plane.T @ (share[:, None] * plane)
    minimum = np.linalg.lstsq(gram, plane.T @ (share * y))[0]

    rng, paths = np.random.default_rng(seed), {}
    for kind, size in (("batch", 0), ("mini-batch", mini_batch_size(len(y))), ("stochastic", 1)):
        batches = rng.choice(len(y), (UPDATES, size), p=share) if size else None
        with using(NUMPY):
            coef, intercept = jax.device_get(_steps(Z, y, share, batches))
        paths[kind] = np.vstack([np.zeros(2), np.c_[intercept, coef][:, -2:]])
    return Paths(paths, gram, minimum, names, features)


def _strongest(subject: Subject) -> list[int]:
    """Two steps of forward selection. A near copy of the first would draw only a ravine."""
    m = subject.moments
    size = np.where(subject.deviations > 0, np.sqrt(np.diag(m.xx)), np.inf)
    pull = m.xy / size
    first = int(np.abs(pull).argmax())
    overlap = m.xx[first] / size / size[first]
    gain = np.abs(pull - overlap * pull[first]) / np.sqrt(np.maximum(1 - overlap**2, 0.3))
    gain[first] = -1
    return [first, int(gain.argmax())][: len(size)]


@compiled()
def _steps(Z: Any, y: Any, share: Any, batches: Any) -> gm.Params:
    optimizer = optax.sgd(RATE)

    def update(carry: Any, rows: Array | None) -> Any:
        params, state = carry
        if rows is None:
            carry = gm.step(params, state, Z, y, optimizer, weights=share)
        else:
            carry = gm.step(params, state, Z[rows], y[rows], optimizer)
        return carry, carry[0]

    start = gm.Params(np.zeros(Z.shape[1]), np.zeros(()))
    return jax.lax.scan(update, (start, optimizer.init(start)), batches, UPDATES)[1]
