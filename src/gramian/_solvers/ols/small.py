"""A small least-squares fit on the host, from the normal equation with twice the digits.

Its time goes to the number of NumPy's calls, not to their size. One product gives the rows' sums
with twice the digits, and refinement then reads only those.
"""

import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import xp
from gramian._core.double import Double, contract, double, exact_sum
from gramian._core.rows import Rows
from gramian._core.summary import is_unit, summary_of, weights_of
from gramian._solvers.ols.direct import Solution
from gramian._solvers.ols.spectrum import Spectrum, condition_of, inverted

_EPS = float(np.finfo(float).eps)
#: Which products of two slices lie on each of the three exact grids, and which are the rest.
_LEVELS = 1.0 * (np.minimum(np.add.outer(range(4), range(4)), 3).ravel() == np.c_[:4])


def by_exact_sums(rows: Rows, fit_intercept: bool) -> Solution | None:
    """None unless there is one response, and a few columns that are far from dependent."""
    if rows.n_responses > 1 or rows.wide or not 0 < rows.n_features < limits.WIDENED_FEATURES:
        return None
    (X, y, w), c = rows.whole()[:3], int(fit_intercept)
    columns = xp.concatenate([xp.ones((1, len(w))), X.T, y.T])
    # Powers of two bring the columns and the weights under 1, and round nothing.
    powers = xp.frexp(xp.append(abs(columns).max(1), w.max()))[1]
    if abs(powers).max() > 400:
        return None
    units, share = (
        xp.ldexp(1.0, powers[:-1]),
        1.0 if (even := is_unit(w)) else 0.5 ** int(powers[-1]),
    )
    columns = columns / units[:, None]
    sums = _products(columns, None if even else share * w)

    weight, used = sums.hi[0, 0], slice(1 - c, -1)
    whole, own = inverted(sums.hi[used, used])
    error = _EPS * len(w) * (own.sum() + 1 / sums.hi[-1, -1])
    if not error <= limits.SURE_INVERSE:
        return None
    # The residual is the columns times these, of which the last is y's.
    unknown = xp.concatenate([xp.zeros(1 - c), -whole.solve(sums.hi[used, -1]), xp.ones(1)])
    found, change = double(unknown[:, None]), xp.zeros((len(unknown), 1))
    for _ in range(3):
        slope = contract(sums, found, 1).hi
        change[used] = -whole.solve(slope[used])
        squares, found = ((found.hi + change) * slope).sum(0), found + change
        # The sums themselves have only twice the digits.
        doubt = abs(change).max() + _EPS * abs(found.hi).max()
        if error * doubt <= _EPS / 64 * abs(found.hi[used]).min():
            break
    else:  # some coefficient is zero, or as good as zero
        return None

    # Adding 0 leaves no minus sign on the intercept of a fit that has none.
    ratio, unit = -units[-1] / units[:, None], units[1:-1] / xp.sqrt(weight)
    found = Double(hi=ratio * found.hi + 0, lo=ratio * found.lo)
    root, mean = whole.root[c:, c:], double(c * sums.hi[0] / weight * units)
    scale = xp.sqrt((root * root).sum(0)) * unit
    inverse, rank = whole.inverse[c:, c:] / unit[:, None], xp.int32(len(unit))
    spectrum = Spectrum(root * unit, inverse, scale, whole.dependent[c:], rank, whole.condition)
    varies = y[:, 0] - mean.hi[-1]
    return Solution(
        coef=found[1:-1],
        intercept=found[0],
        centre=summary_of(weights_of(w), mean[1:-1], mean[-1:]),
        spectrum=spectrum._replace(condition=condition_of(spectrum, xp.asarray(True))),
        spread=xp.sqrt((share * w * varies) @ varies / weight)[None],
        misfit=xp.sqrt(xp.maximum(squares, 0) / weight) * units[-1],
        misfit_error=xp.asarray(xp.inf),
        error=xp.asarray(_EPS),
        inverse_error=error,
        enough=xp.asarray(True),
        finite=xp.asarray(True),
    )


def _products(columns: Array, w: Array | None) -> Double:
    """(m, m) weighted sums of the products of (m, n) values under 1, by Ozaki's splitting.

    Each value is cut into slices so short that BLAS sums their products without error.
    """
    m, plain = len(columns), _slices(columns)
    if w is None:
        weighted = plain
    else:
        exact = double(w) * columns
        weighted = _slices(exact.hi)
        weighted[-m:] += exact.lo
    pairs = (weighted @ plain.T).reshape(4, m, 4, m).swapaxes(1, 2).reshape(16, -1)
    first, second, third, rest = (_LEVELS @ pairs).reshape(4, m, m)
    return exact_sum(first, second) + exact_sum(third, rest)


def _slices(values: Array) -> np.ndarray:
    """(4m, n): three on ever finer grids, and what they leave."""
    bits, slices = (51 - values.shape[1].bit_length()) // 2, np.empty((4, *values.shape))
    slices[3] = values
    for level in range(3):
        grid = 1.5 * 2.0 ** (52 - bits * (level + 1))
        np.subtract(slices[3] + grid, grid, out=slices[level])
        slices[3] -= slices[level]
    return slices.reshape(-1, values.shape[1])
