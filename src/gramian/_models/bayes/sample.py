"""Draws from any posterior."""

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiling, kernel, xp
from gramian._core.model import Params
from gramian._data.checks import integer
from gramian._data.dataset import export
from gramian._models.options.models import parse_model
from gramian._models.options.types import Integer
from gramian._results.posterior import Credible


def draws_from(post: Credible, count: Integer, seed: Integer | Array) -> Params:
    if integer("count", count, at_least=1) * np.size(post.coef) > limits.MAX_SAMPLE:
        raise ValueError(
            f"{count:,} draws of {np.size(post.coef):,} coefficients are more than the limit of "
            f"{limits.MAX_SAMPLE:,} values: draw them in parts, with a seed for each"
        )
    own, vector = parse_model(post)
    if isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        key, keyed = seed, True
    else:
        traced = isinstance(seed, jax.core.Tracer)
        key, keyed = backend.key(xp.asarray(seed) if traced else integer("seed", seed)), False
    with compiling(keyed):  # a JAX key may be of any generator
        draws = export(_draws(own, key, count=int(count)))
    return Params(*(part[..., 0] for part in draws)) if vector else draws


def check_posterior(post: object) -> None:
    if not isinstance(post, Credible):
        raise TypeError(f"post must be the result of gm.bayes, not {type(post).__name__}")
    if np.ndim(post.status):
        raise ValueError("this is a stack of posteriors: use jax.vmap to take each one")


@kernel("count")
def _draws(post: Credible, key: Array, count: int) -> Params:
    return post._draws(key, count)
