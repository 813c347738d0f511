"""Whether the rows contradict what classical errors assume of the noise. For the host only.

Each test looks at a sample of the rows, so that its cost is a small part of a fit's.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from jax import Array
from scipy.special import betainc, gammainc, gammaincc, ndtri, pdtr

from gramian._core import limits
from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.family import Family, NegativeBinomial, Tweedie
from gramian._core.magnitude import nonzero
from gramian._core.rows import Rows
from gramian._core.sparse import SparseMatrix, takes_sparse
from gramian._data.blocks import joined
from gramian._data.coded import CodedRows
from gramian._data.host import HostRows
from gramian._solvers.inference.sandwich import Scored

#: How often a test may find fault with a true model, over all its directions and responses.
_FALSE_ALARMS = 0.01
#: The ratio of a robust standard error to the classical that matters: 95% intervals then cover 91%.
MATERIAL = 1.15
#: Not one with which a user would have drawn the rows themselves.
_SEED = 7_461_983
#: The terms of the sum for Tweedie's distribution function.
_TERMS = 24


@dataclasses.dataclass(frozen=True)
class _Kept:
    """Blocks as one leaf, which a pass adds up by joining them."""

    blocks: list[Block]

    def __add__(self, other: "_Kept") -> "_Kept":
        return _Kept(self.blocks + other.blocks)


def sample_of(rows: Rows, model: Scored) -> Block:
    """Rows of positive weight, the same on each call. Counted rows are repeated, with weight 1."""
    return sample_for(rows, *model.dimensions, float(model.count), model.counted)


def sample_for(rows: Rows, k: int, m: int, count: float, counted: bool = False) -> Block:
    """The same for k responses of m parameters each."""
    n = rows.n_rows or count
    size = min(max(limits.CHECKED_VALUES / (m + k), n / 64, limits.CHECKED_ROWS), 2**22 / (m + k))
    size = int(max(min(size, 2**31 / m**2), limits.CHECKED_ROWS / 4))
    rng = np.random.default_rng(_SEED)
    if isinstance(rows, CodedRows) and rows.sample is not None:
        n, rows = rows.sample.n_rows or n, rows.sample
    if isinstance(rows, HostRows) and rows.n_rows and rows.n_rows > size:
        rows, n = rows.subset(np.sort(rng.choice(rows.n_rows, size, replace=False))), size
    block = joined(rows.total(_thinned, size / n).blocks)
    if not counted:
        return block
    ends = np.cumsum(block.w)
    copies = rng.choice(int(ends[-1]), min(size, int(ends[-1])), replace=False)
    block = block.at(np.searchsorted(ends, copies, side="right"))
    return block._replace(w=np.ones_like(block.w))


def uneven_noise(
    roots: Array,
    loadings: Array,
    residual: Array,
    alike: Callable[[], Array | None],
    least: float = MATERIAL,
) -> bool:
    """Whether the noise grows with the rows' pull on a parameter, by enough to widen its interval.

    ``roots`` (b, m) are the whitened rows, and ``residual`` (b, k) has one variance if the model
    holds. Those that ``alike`` gives share their whole law, and are measured from their median, as
    in Brown and Forsythe's test, which neither skewness nor heavy tails mislead. Without such, the
    test is of the squares.

    Some robust variance must also be ``least`` times the classical. The default is a loose screen,
    for a caller that goes on to compare them on all the rows.
    """
    left = 1 - (roots**2).sum(1, keepdims=True)
    kept = left[:, 0] > 1e-6
    pulls, left = roots[kept] @ loadings[loadings.any(1)].T, left[kept]
    if len(pulls) < 4 or not pulls.size:
        return False
    residual, pulls = residual[kept] / xp.sqrt(left), pulls / nonzero(xp.sqrt((pulls**2).mean(0)))
    ratio = (residual**2 / left).T @ pulls**2 / len(pulls) / (residual**2).mean(0)[:, None]
    if not (ratio > least).any():
        return False
    size = residual**2
    if (scores := alike()) is not None:
        scores = scores[kept] / xp.sqrt(left)
        size = abs(scores - xp.median(scores, 0))
    size, far, side = (_standardised(a) for a in (size, xp.sqrt(abs(pulls)), xp.tanh(pulls)))

    def least_tail(trend: Array) -> float:
        skewness = xp.outer((size * size * size).mean(0), (trend * trend * trend).mean(0))
        return float(_tail(size.T @ trend / len(size) ** 0.5, skewness / len(size) ** 0.5).min())

    return min(map(least_tail, (far, side, -side))) * 3 * ratio.size < _FALSE_ALARMS


def overdispersed(residual: Array, skewness: Array, bend: Array, leverage: Array) -> bool:
    """Whether Pearson's ``residual`` (b, k) varies by materially more than 1.

    Its law has a quadratic variance function, of second derivative ``bend`` over the weight. The
    test is of its second orthogonal polynomial, in which a rare event that did occur counts little.
    """
    variance = xp.maximum(2 + bend, 0)
    excess = residual**2 - 1 - skewness * residual + leverage[:, None] * variance / 2
    weight = (variance > 1e-6) / (1 + skewness**2)
    spread = (weight**2 * variance).sum(0)
    third = (weight**3 * variance**3 * (1 + skewness**2 / 2)).sum(0)
    tail = _tail((weight * excess).sum(0) / nonzero(spread) ** 0.5, third / nonzero(spread) ** 1.5)
    material = (residual**2).sum(0) > MATERIAL * (1 - leverage).sum()
    return bool((material & (tail * len(tail) < _FALSE_ALARMS)).any())


def normal_scores(family: Family, y: Array, mean: Array, precision: Array) -> Array | None:
    """Dunn and Smyth's residuals, which are normal if the model holds. A quasi fit has none."""
    if isinstance(family, NegativeBinomial):
        count, theta, chance = (
            precision * y,
            precision * family.theta,
            1 / (1 + mean / family.theta),
        )
        below, within = (np.where(k > 0, betainc(theta, k, chance), 0) for k in (count, count + 1))
    elif isinstance(family, Tweedie):
        within = _tweedie_share(family.power, y, mean, precision)
        below = np.where(y > 0, within, 0)
    else:
        return None
    share = below + np.random.default_rng(_SEED).random(y.shape) * (within - below)
    return ndtri(np.clip(share, 1e-9, 1 - 1e-9))


def _tweedie_share(power: Array, y: Array, mean: Array, precision: Array) -> np.ndarray:
    """The chance of at most ``y``, as a Poisson number of gamma amounts.

    Where that number is large, each term stands for a run of its values.
    """
    rate, shape = precision * mean ** (2 - power) / (2 - power), (2 - power) / (power - 1)
    stride = np.floor(8 * np.sqrt(rate) / _TERMS) + 1
    first = np.maximum(np.floor(rate - _TERMS / 2 * stride), 0)
    ends = first + stride * np.arange(_TERMS + 1)[:, None, None]
    within = gammainc(shape * (ends[1:] - (stride - 1) / 2), shape * rate * y / mean)
    return np.exp(-rate) + (np.diff(pdtr(ends, rate), axis=0) * within).sum(0)


@takes_sparse
def _thinned(block: Block, share: float) -> _Kept:
    kept = block.at(
        np.flatnonzero((np.random.default_rng(_SEED).random(len(block.w)) < share) & (block.w > 0))
    )
    return _Kept([kept._replace(X=kept.X.toarray()) if isinstance(kept.X, SparseMatrix) else kept])


def _standardised(columns: Array) -> Array:
    """A column that is constant but for rounding becomes zero."""
    centred = columns - columns.mean(0)
    deviation = xp.sqrt((centred**2).mean(0))
    return centred / xp.where(deviation > 1e-7 * abs(columns.mean(0)), deviation, xp.inf)


def _tail(z: Array, skewness: Array) -> np.ndarray:
    """The chance of more than ``z`` under a gamma law of this skewness."""
    shape = 4 / xp.maximum(skewness, 1e-3) ** 2
    return gammaincc(shape, xp.maximum(shape + z * xp.sqrt(shape), 0))
