"""Data, oracles and jaxpr checks that many tests use."""

import contextlib
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import strategies as st

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

#: Least squares gives intercept 0.9 and slope 1.4.
D = np.array([0.0, 1, 2, 3]), np.array([1.0, 3, 2, 6])

seeds = st.integers(0, 2**32 - 1)


def reference_file(name):
    path = DATA / name
    if not path.exists():
        pytest.skip(f"the reference file {name} is not in ../shared/data")
    return path


def problem(seed=0, n=60, p=4, k=None, noise=0.5):
    """X with uneven scales and offsets, and y. Keep to these shapes: each new one compiles."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * rng.uniform(0.5, 3, p) + rng.uniform(-2, 2, p)
    shape = () if k is None else (k,)
    y = X @ rng.standard_normal((p, *shape)) + 1.5 + noise * rng.standard_normal((n, *shape))
    return X, y


def some_weights(seed=0, n=60):
    """Small integers, about a quarter of them zero."""
    return np.random.default_rng(seed + 1).integers(0, 4, n).astype(float)


def brier_of_classes(y, p, sample_weight):
    """As scikit-learn defines it, which takes more than two classes only from 1.7 on."""
    return np.average(((p - np.eye(p.shape[1])[y]) ** 2).sum(1), weights=sample_weight)


def ridge_oracle(X, y, lam=0.0, weights=None, fit_intercept=True):
    """(coef, intercept) by NumPy's SVD on the stacked system."""
    w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    w = w / w.sum()
    x_mean, y_mean = fit_intercept * (w @ X), fit_intercept * (w @ y)
    A = np.vstack([np.sqrt(w)[:, None] * (X - x_mean), np.sqrt(lam) * np.eye(X.shape[1])])
    b = np.concatenate([(np.sqrt(w) * (y - y_mean).T).T, np.zeros((X.shape[1], *y.shape[1:]))])
    coef = np.linalg.lstsq(A, b, rcond=None)[0]
    return coef, y_mean - x_mean @ coef


def product_precisions(function, *args):
    """The precision of every matrix product in the function's jaxpr, as a set of strings."""

    def walk(jaxpr):
        for equation in jaxpr.eqns:
            if equation.primitive.name == "dot_general":
                yield from map(str, equation.params["precision"] or [None])
            for value in equation.params.values():
                for inner in value if isinstance(value, tuple | list) else [value]:
                    if hasattr(inner, "eqns") or hasattr(inner, "jaxpr"):
                        yield from walk(getattr(inner, "jaxpr", inner))

    return set(walk(jax.make_jaxpr(function)(*args).jaxpr))


@contextlib.contextmanager
def compilations():
    """A list that gains the name of each function compiled meanwhile."""
    names = []

    def listen(event, _, fun_name=None, **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
