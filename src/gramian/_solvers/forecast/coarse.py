"""A noisy quadratic of a few directions, each of which stands for many of about one curvature."""

import numpy as np

from gramian._core.backend import xp
from gramian._core.magnitude import nonzero
from gramian._solvers.forecast.quadratic import NoisyQuadratic


def coarse(model: NoisyQuadratic, count: int, slowest: float) -> NoisyQuadratic:
    """For the stochastic recurrence on the host. Curvatures below ``slowest`` count as alike."""
    own, noise = model.directions, model.noise
    if noise is None or len(own.curvature) <= count:
        return model
    live = own.curvature > 0
    logs = np.log(np.maximum(own.curvature, min(slowest, float(own.curvature.max()))) + ~live.any())
    places = np.rint((logs - logs.min()) / nonzero(np.ptp(logs)) * (count - 1))
    total = (places == np.arange(count)[:, None]) * live * 1.0
    mean = total / np.maximum(total.sum(1, keepdims=True), 1)

    # A cluster's mean is a vector. Two of its components are kept, as if they were responses: that
    # along its start, and the rest of the way in which it drifts.
    start, drifts = model.offset.T @ own.basis, noise.skew @ total.T
    usual = drifts @ (1 / np.maximum(mean @ own.curvature, slowest))
    offset, skew = np.zeros((count, 2)), np.zeros((2, count, count))
    for i, members in enumerate(total > 0):
        axes = np.linalg.qr(np.stack([start[:, members].ravel(), usual[:, members].ravel()], 1))[0]
        offset[i, : axes.shape[1]] = start[:, members].ravel() @ axes
        skew[: axes.shape[1], i] = axes.T @ drifts[:, members].reshape(-1, count)

    directions = own._replace(
        basis=xp.eye(count),
        curvature=mean @ own.curvature,
        ridge=mean @ (own.ridge @ own.basis**2),
        minimiser=xp.zeros(offset.shape),
    )
    noise = noise._replace(
        coupling=mean @ noise.coupling @ total.T,
        jitter=mean @ noise.jitter,
        additive=total @ noise.additive,
        skew=xp.asarray(skew),
        worst_feedback=0 * directions.basis,
    )
    return model._replace(directions=directions, noise=noise, offset=xp.asarray(offset))
