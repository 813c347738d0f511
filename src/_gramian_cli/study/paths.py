"""The first updates of each kind of descent, on a model small enough to draw."""

from typing import NamedTuple

import numpy as np

from _gramian_cli.study.dataset import StudyData
from _gramian_cli.study.plan import mini_batch_size

UPDATES, RATE = 100, 0.03


class Paths(NamedTuple):
    """Points in a plane of two parameters, where the MSE has the Hessian 2 ``gram``."""

    paths: dict[str, np.ndarray]
    gram: np.ndarray
    minimum: np.ndarray
    axis_names: list[str]
    features: list[str]


def first_updates(dataset: StudyData, seed: int) -> Paths:
    """On the two standardised features that matter most, or on the intercept and the only one."""
    X, y, weights = dataset.sample
    share = np.ones(len(y)) if weights is None else weights
    share = share / share.sum()
    chosen = _strongest(dataset)
    Z = X[:, chosen] - share @ X[:, chosen]
    deviations = np.sqrt(share @ Z**2)
    Z /= np.where(deviations > 0, deviations, 1)
    features = [dataset.features[j] for j in chosen]
    names = features
    if len(chosen) == 2:
        y, plane = y - share @ y, Z
    else:
        names, plane = ["intercept", *names], np.c_[np.ones(len(y)), Z]
    gram = plane.T @ (share[:, None] * plane)
    minimum = np.linalg.lstsq(gram, plane.T @ (share * y))[0]

    rng, paths = np.random.default_rng(seed), {}
    design = np.c_[np.ones(len(y)), Z]
    for kind, size in (("batch", 0), ("mini-batch", mini_batch_size(len(y))), ("stochastic", 1)):
        points = np.zeros((UPDATES + 1, design.shape[1]))
        for i in range(UPDATES):
            rows = rng.choice(len(y), size, p=share) if size else slice(None)
            residuals = (design[rows] @ points[i] - y[rows]) * (1 / size if size else share)
            points[i + 1] = points[i] - RATE * 2 * residuals @ design[rows]
        paths[kind] = points[:, -2:]
    return Paths(paths, gram, minimum, names, features)


def _strongest(dataset: StudyData) -> list[int]:
    """Two steps of forward selection. A near copy of the first would draw only a ravine."""
    m = dataset.moments
    size = np.where(dataset.deviations > 0, np.sqrt(np.diag(m.xx)), np.inf)
    covariance = m.xy / size
    first = int(np.abs(covariance).argmax())
    overlap = m.xx[first] / size / size[first]
    gain = np.abs(covariance - overlap * covariance[first]) / np.sqrt(
        np.maximum(1 - overlap**2, 0.3)
    )
    gain[first] = -1
    return [first, int(gain.argmax())][: len(size)]
