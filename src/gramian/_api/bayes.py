"""The Gaussian posterior: from rows, from an earlier posterior and more rows, and draws from it."""

import dataclasses
from typing import Any, Literal, TypedDict, Unpack, overload

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, compiling, kernel
from gramian._core.family import FamilyName
from gramian._core.link import LinkName
from gramian._core.model import Params
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._data.alignment import aligned, match_responses, responses_of
from gramian._data.checks import has_tracer, integer, numbers
from gramian._data.dataset import Dataset, export
from gramian._data.parse import check_columns, parse_data
from gramian._data.warn import warn
from gramian._models.bayes.glm import fixed_family, glm_posterior
from gramian._models.bayes.priors import parse_prior, widened_prior
from gramian._models.entry import entry_point
from gramian._models.glm.options import parse_glm_rows
from gramian._models.options.models import parse_model, schema_of
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Labelled, Number
from gramian._results.glm_uncertainty import GLMPosterior
from gramian._results.posterior import Credible, Posterior
from gramian._solvers.bayes.observed import Observed, observe
from gramian._solvers.bayes.posterior import Prior, posterior


class BayesOptions(TypedDict, total=False):
    prior_mean: Labelled
    prior_cov: Labelled | None
    noise_std: Labelled | None
    weights: Data
    fit_intercept: bool
    standardize: bool
    penalty_factor: Labelled | None
    level: Number
    offset: Data
    theta: Number | None
    link: LinkName | None
    student: bool


@overload
def bayes(  # type: ignore[overload-overlap]
    X: Data, y: Data = None, *, family: Literal["gaussian"] = ..., **options: Unpack[BayesOptions]
) -> Posterior: ...
@overload
def bayes(
    X: Data, y: Data = None, *, family: FamilyName, **options: Unpack[BayesOptions]
) -> GLMPosterior: ...
@entry_point
def bayes(
    X: Data,
    y: Data = None,
    *,
    prior_mean: Labelled = 0.0,
    prior_cov: Labelled | None = None,
    noise_std: Labelled | None = None,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    level: Number = 0.95,
    family: FamilyName = "gaussian",
    offset: Data = None,
    theta: Number | None = None,
    student: bool = False,
    link: LinkName | None = None,
) -> Posterior | GLMPosterior:
    """The exact posterior of w ~ N(μ, S), given yᵢ ~ N(xᵢ·w + b, σ²/weightᵢ) and a flat prior on b.

    - ``prior_mean``: μ, a number, (p,), or (p, k) for k responses.
    - ``prior_cov``: S, as one variance, a diagonal (p,) or a matrix (p, p). An infinite variance
      is a flat prior. None is τ²I, with the τ of greatest evidence.
    - ``noise_std``: σ, a number or (k,). None is the σ of greatest evidence.
    - ``weights`` are scaled to average 1, so σ is the noise of an average row.
    - ``standardize`` puts the prior's spread on unit-variance columns, and ``penalty_factor``
      (p,) divides each feature's prior variance: zero makes it flat.
    - ``level``: the probability that each credible interval holds.
    - ``family``, ``link``, ``offset`` and ``theta``: as for ``glm``, for classes and counts.
      The result is then Laplace's approximation, a ``GLMPosterior``, and weights count as given.
    - ``student``: integrate σ out under the prior 1/σ, which gives Student's t exactly. S is then
      in units of σ², as conjugacy needs.

    A prior that is a series, a frame or a dict is matched to the features by name.

    Each response learns its own σ and τ. The status is ``NOT_CONVERGED`` where the evidence only
    grows as one of them falls to zero, and ``RANK_DEFICIENT``, with NaN for the posterior, where
    features under a flat prior are dependent.

    >>> post = gm.bayes([[1, 0]], [2], prior_cov=1, noise_std=1, fit_intercept=False)
    >>> print(post.coef, np.diag(post.cov))
    [1. 0.] [0.5 1. ]
    """
    chosen = fixed_family(family, theta, link)
    level = numbers("level", level, above=0, below=1)
    if chosen.quadratic and offset is not None:
        raise TypeError("offset is for a family other than the Gaussian: subtract it from y")
    if not chosen.quadratic and noise_std is not None:
        raise TypeError(f"noise_std is for the Gaussian family: the {family}'s mean sets its noise")
    if student and (noise_std is not None or not chosen.quadratic):
        raise TypeError("student=True integrates out a Gaussian noise: give no noise_std or family")
    if chosen.quadratic:
        data = parse_training(X, y, weights, fit_intercept)
    else:
        data = parse_glm_rows(X, y, weights, offset, chosen, fit_intercept)
    k = data.rows.n_responses if chosen.quadratic else 1
    prior = parse_prior(data, k, prior_mean, prior_cov, noise_std, standardize, penalty_factor)
    unknown = (noise_std is None, prior_cov is None and data.rows.n_features > 0)
    if chosen.quadratic:
        return _fit(data, prior, None, level, unknown, bool(fit_intercept), bool(student))
    return glm_posterior(data, chosen, prior, level, unknown[1], bool(fit_intercept))


@entry_point
def update(post: Posterior, X: Data, y: Data = None, *, weights: Data = None) -> Posterior:
    """What ``bayes`` would give on these rows together with all that ``post`` has seen.

    What was learnt is learnt again from all the rows. Weights are on one scale across batches.
    A new level of a categorical column gets the prior that the column's other levels share.

    >>> post = gm.bayes([0, 1], [1, 3], prior_cov=0.2, noise_std=1)
    >>> print(gm.update(post, [2, 3], [2, 6]).coef.round(9))
    [0.7]
    """
    _check_posterior(post)
    if isinstance(post, GLMPosterior):
        raise TypeError(
            f"no summary stands for the rows of a {post.family} posterior, so it cannot be "
            "updated: pass all the batches to gm.bayes"
        )
    data = parse_data(X, y, weights, schema := schema_of(post), new_levels=True)
    earlier, vector = parse_model(post)
    prior, seen = earlier._prior, earlier._observed
    match_responses(responses_of(data.schema), responses_of(schema), strict=True)
    if schema and data.schema and data.schema.columns != schema.columns:
        old, schema = schema, dataclasses.replace(schema, columns=data.schema.columns)
        prior = widened_prior(prior, old, schema)
        parts = {name: vars(seen)[name]._replace(_schema=old) for name in ("moments", "factor")}
        seen = seen._replace(**{name: aligned(part, schema) for name, part in parts.items()})
    check_columns(data, len(prior.mean))
    shape = () if data.vector else (data.rows.n_responses,)
    if shape != np.shape(post.intercept):
        raise ValueError(
            f"each row of y has shape {shape}, but in the rows before it had "
            f"{np.shape(post.intercept)}"
        )
    named = Dataset(rows=data.rows, schema=schema, vector=vector)
    unknown = (post._learnt_noise, post.prior_scale is not None)
    return _fit(
        named, prior, seen, earlier.level, unknown, post._fit_intercept, post.dof is not None
    )


@entry_point
def sample(post: Posterior | GLMPosterior, count: Integer, *, seed: Integer | Array = 0) -> Params:
    """Joint draws: ``coef`` (count, p) and ``intercept`` (count,), with a last axis for responses.

    ``seed`` is an integer or a key from ``jax.random.key``.

    >>> gm.sample(gm.bayes([0, 1, 2, 3], [1, 3, 2, 6]), 1000).coef.shape
    (1000, 1)
    """
    _check_posterior(post)
    if integer("count", count, at_least=1) * np.size(post.coef) > limits.MAX_SAMPLE:
        raise ValueError(
            f"{count:,} draws of {np.size(post.coef):,} coefficients are more than the limit of "
            f"{limits.MAX_SAMPLE:,} values: draw them in parts, with a seed for each"
        )
    opened, vector = parse_model(post)
    key: Any = seed
    keyed = isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key)
    key = key if keyed else backend.key(key if has_tracer(seed) else integer("seed", seed))
    with compiling(keyed):  # a JAX key may be of any generator
        draws = export(_draws(opened, key, count=int(count)))
    return Params(*(part[..., 0] for part in draws)) if vector else draws


def _check_posterior(post: Any) -> None:
    if not isinstance(post, Credible):
        raise TypeError(f"post must be the result of gm.bayes, not {type(post).__name__}")
    if np.ndim(post.status):
        raise ValueError("this is a stack of posteriors: use jax.vmap to take each one")


def _fit(
    data: Dataset,
    prior: Prior,
    earlier: Observed | None,
    level: Array,
    unknown: tuple[bool, bool],
    fit_intercept: bool,
    student: bool,
) -> Posterior:
    post, collapsed = data.run(
        _solve, prior, earlier, level, unknown=unknown, fit_intercept=fit_intercept, student=student
    )
    post = data.deliver(post)
    if backend.host and post.status != Status.OK:
        warn(_doubt(post, np.asarray(collapsed)))
    return post


def _solve(
    rows: Rows,
    prior: Prior,
    earlier: Observed | None,
    level: Array,
    *,
    unknown: tuple[bool, bool],
    fit_intercept: bool,
    student: bool,
) -> tuple[Posterior, Array]:
    seen = observe(rows) if earlier is None else earlier._merge(observe(rows))
    fields, collapsed = posterior(seen, prior, level, unknown, fit_intercept, student)
    if not unknown[0]:
        fields["noise_std"] = prior.noise_std  # as given, not rounded through its logarithm
    fields["prior_scale"] = fields["prior_scale"] if unknown[1] else None
    options = {"_learnt_noise": unknown[0], "_fit_intercept": fit_intercept}
    return Posterior(**fields, **options, _observed=seen, _prior=prior), collapsed


def _doubt(post: Posterior, collapsed: np.ndarray) -> str:
    no_noise, no_signal = collapsed
    if post.status == Status.NONFINITE_INPUT:
        return "the prior or the moments hold values that overflow float64: rescale them"
    if post.status == Status.RANK_DEFICIENT:
        return (
            "there is no posterior, and its fields are NaN: the features under a flat prior are "
            "dependent, or outnumber the rows. Give them a finite prior_cov, or add rows"
        )
    if no_noise.any():
        return (
            "the evidence grows as the noise falls to zero, because the model can fit y exactly. "
            "The noise is set to almost zero, so intervals may be too narrow: give noise_std"
        )
    if no_signal.any():
        return (
            "the evidence grows as the prior's scale falls to zero: X explains no more of y than "
            "chance would. The coefficients are held at prior_mean, and their intervals are too "
            "narrow: give prior_cov, or try standardize=True"
        )
    if post._observed.squared:
        return (
            "moments keep fewer than half the digits of this posterior, since the columns are "
            "nearly dependent or the fit nearly exact: pass X and y, or gm.qr_factor(X, y)"
        )
    return (
        "rounding leaves fewer than half the digits of this posterior: the fit is nearly exact, "
        "or the columns are nearly dependent or of very different sizes. Give noise_std or a "
        "tighter prior_cov, or try standardize=True"
    )


@kernel("count")
def _draws(post: Credible, key: Array, count: int) -> Params:
    return post._draws(key, count)
