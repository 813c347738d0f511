"""Timing and reporting that every benchmark shares."""

import os
import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np


@dataclass
class Timing:
    first: float
    warm: float
    result: Any


def measure(call: Callable[[], Any], budget: float = 3.0) -> Timing:
    """The first call, and the median of as many more as fit in ``budget`` seconds, at least one."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) + times[-1] < budget and len(times) <= 200):
        start = time.perf_counter()
        result = jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return Timing(times[0], statistics.median(times[1:]), result)


def report(
    title: str, sides: dict[str, Timing], error: Callable[[Any], float], error_name: str
) -> None:
    """One line for each side. Ratios are warm times over that of the first side."""
    base = next(iter(sides.values())).warm
    print(f"\n{title}\n{'':34}{'first, s':>10}{'warm, s':>10}{'ratio':>9}  {error_name}")
    for name, side in sides.items():
        times = f"{side.first:10.3f}{side.warm:10.4f}{side.warm / base:8.1f}x"
        print(f"{name:34}{times}  {error(side.result):.1e}", flush=True)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    cpu = models[0] if models else platform.processor()
    packages = ", ".join(f"{name} {version(name)}" for name in ("jax", "numpy", "scikit-learn"))
    device = jax.devices()[0].device_kind
    return f"{cpu}, {os.cpu_count()} cores; JAX device: {device}; {packages}"


def regression(n: int, p: int, kind: str = "normal", seed: int = 0) -> tuple[Any, Any]:
    """Standard normal columns, or "correlated" (neighbours at 0.9) or "scaled" (1e-3 to 1e3)."""
    rng = np.random.default_rng(seed)
    X, coef = rng.standard_normal((n, p)), rng.standard_normal(p)
    if kind == "correlated":
        correlate(X, 0.9)
    y = X @ coef + 1 + rng.standard_normal(n)
    if kind == "scaled":
        X += 3
        X *= np.logspace(-3, 3, p)
    return X, y


def correlate(X: np.ndarray, rho: float) -> None:
    """Give neighbouring unit-variance columns the correlation ``rho``, in place."""
    for j in range(1, X.shape[1]):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
