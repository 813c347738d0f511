"""Posteriors: from rows, from an earlier one and more rows, and draws from one."""

from typing import Literal, TypedDict, Unpack, overload

from jax import Array

from gramian._core.family import FamilyName
from gramian._core.link import LinkName
from gramian._core.model import Params
from gramian._data.checks import numbers
from gramian._data.parse import parse_data
from gramian._models.bayes.glm import fixed_family, glm_posterior
from gramian._models.bayes.linear import linear_posterior, updated
from gramian._models.bayes.priors import PriorOptions
from gramian._models.bayes.sample import check_posterior, draws_from
from gramian._models.entry import entry_point
from gramian._models.glm.options import parse_glm_rows
from gramian._models.options.models import schema_of
from gramian._models.options.training import parse_training
from gramian._models.options.types import Data, Integer, Labelled, Number
from gramian._results.glm_uncertainty import GLMPosterior
from gramian._results.posterior import Posterior
from gramian._solvers.bayes.priors import PriorName


class BayesOptions(TypedDict, total=False):
    prior_mean: Labelled
    prior_cov: Labelled | None
    noise_std: Labelled | None
    weights: Data
    fit_intercept: bool
    standardize: bool | None
    penalty_factor: Labelled | None
    level: Number
    offset: Data
    theta: Number | None
    link: LinkName | None
    student: bool
    prior: PriorName
    prior_scale: Labelled | None
    seed: Integer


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
    standardize: bool | None = None,
    penalty_factor: Labelled | None = None,
    level: Number = 0.95,
    family: FamilyName = "gaussian",
    offset: Data = None,
    theta: Number | None = None,
    student: bool = False,
    link: LinkName | None = None,
    prior: PriorName = "gaussian",
    prior_scale: Labelled | None = None,
    seed: Integer = 0,
) -> Posterior | GLMPosterior:
    """The posterior of w ~ N(μ, S), given yᵢ ~ N(xᵢ·w + b, σ²/weightᵢ) and a flat prior on b.

    What is left as None is learnt: it is integrated out, for each response on its own.

    - ``prior_mean``: μ, a number, (p,), or (p, k) for k responses.
    - ``prior_cov``: S, as one variance, a diagonal (p,) or a matrix (p, p). An infinite variance
      is a flat prior. None is τ²I, with a half-Cauchy prior on τ/σ.
    - ``noise_std``: σ, a number or (k,). None has the prior 1/σ.
    - ``prior``: ``"laplace"`` gives each coefficient the density exp(−|w − μ|/s) / 2s, under which
      the lasso is the mode. That posterior is sampled, by chains that start from ``seed``.
    - ``prior_scale``: s, a number or (p,). For the Gaussian prior it is the root of ``prior_cov``.
    - ``weights`` are scaled to average 1, so σ is the noise of an average row.
    - ``standardize`` puts the prior's spread on unit-variance columns. By default a learnt prior is
      on those, and a given one is not. ``penalty_factor`` (p,) divides each feature's prior
      variance, or its s: zero makes it flat.
    - ``level``: the probability that each credible interval holds.
    - ``family``, ``link``, ``offset`` and ``theta``: as for ``glm``, for classes and counts.
      The result is then Laplace's approximation, a ``GLMPosterior``, and weights count as given.
    - ``student``: ``prior_cov`` is in units of σ², which makes the posterior exactly Student's t.

    A prior that is a series, a frame or a dict is matched to the features by name.

    The status is ``NOT_CONVERGED`` where y is fitted exactly or the chains have not mixed, and
    ``RANK_DEFICIENT``, with NaN for the posterior, where features under a flat prior are dependent.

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
    if prior == "laplace" and (student or not chosen.quadratic):
        raise TypeError(
            "the Laplace prior is sampled under Gaussian noise: give no family or student"
        )
    given = PriorOptions(
        prior, prior_mean, prior_cov, prior_scale, noise_std, standardize, penalty_factor, seed
    )
    if chosen.quadratic:
        data = parse_training(X, y, weights, fit_intercept)
        return linear_posterior(data, given, level, bool(fit_intercept), bool(student))
    data = parse_glm_rows(X, y, weights, offset, chosen, fit_intercept)
    return glm_posterior(data, chosen, given, level, bool(fit_intercept))


@entry_point
def update(post: Posterior, X: Data, y: Data = None, *, weights: Data = None) -> Posterior:
    """What ``bayes`` would give on these rows together with all that ``post`` has seen.

    What was learnt is learnt again from all the rows. Weights are on one scale across batches.
    A new level of a categorical column gets the prior that the column's other levels share.

    >>> post = gm.bayes([0, 1], [1, 3], prior_cov=0.2, noise_std=1)
    >>> print(gm.update(post, [2, 3], [2, 6]).coef.round(9))
    [0.7]
    """
    check_posterior(post)
    if isinstance(post, GLMPosterior):
        raise TypeError(
            f"no summary stands for the rows of a {post.family} posterior, so it cannot be "
            "updated: pass all the batches to gm.bayes"
        )
    return updated(post, parse_data(X, y, weights, schema_of(post), new_levels=True))


@entry_point
def sample(post: Posterior | GLMPosterior, count: Integer, *, seed: Integer | Array = 0) -> Params:
    """Joint draws: ``coef`` (count, p) and ``intercept`` (count,), with a last axis for responses.

    ``seed`` is an integer or a key from ``jax.random.key``. Under a Laplace prior the draws are
    those of the chains, and repeat once all have been given.

    >>> gm.sample(gm.bayes([0, 1, 2, 3], [1, 3, 2, 6]), 1000).coef.shape
    (1000, 1)
    """
    check_posterior(post)
    return draws_from(post, count, seed)
