"""Which parameters, and which combinations of them, dependent columns leave undetermined."""

from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.basis import Basis
from gramian._core.magnitude import nonzero, norm
from gramian._core.record import Record, Values
from gramian._solvers.inference.effective import unit_rows
from gramian._solvers.ols.spectrum import Spectrum


class Aliasing(Record):
    """A combination is identified if, about the ``mean`` (p,), it lies in the span of the rows.

    ``span`` (q, p) has orthonormal rows, once each column is multiplied by its ``unit`` (p,). That
    is zero for a column in no dependence. With a ``basis`` these columns are its polynomials, and
    the parameters are those of its monomials.
    """

    mean: Values
    unit: Values
    span: Values
    basis: Basis | None

    def missed(self, matrix: Array) -> tuple[Array, Array]:
        """What lies outside the span of each row of ``matrix`` (r, (1 + p) K), and the row's size.

        The first is (r, pK), relative to the second (r,), and exactly zero if only rounding.
        """
        r, p = len(matrix), len(self.mean)
        rows = matrix.reshape(r, 1 + p, -1).mT
        if self.basis is not None:
            rows = rows @ self.basis.monomials(xp.eye(1 + p, dtype=matrix.dtype))
        first, slopes = rows[..., :1], rows[..., 1:]
        scaled = (slopes - first * self.mean) * self.unit
        terms = (abs(slopes) + abs(first * self.mean)) * self.unit + abs(first) * (self.unit > 0)
        size = norm(terms.reshape(r, -1), 1)
        rest = (scaled - scaled @ self.span.T @ self.span).reshape(r, -1) / nonzero(size)[:, None]
        return xp.where(norm(rest, 1)[:, None] > tolerance(rest), rest, 0), size

    def identified(self) -> Array:
        """(1 + p,), with the intercept first."""
        p, dtype = len(self.mean), self.mean.dtype
        if self.basis is not None:
            return ~self.missed(xp.eye(1 + p, dtype=dtype))[0].any(1)
        return xp.append(~self.missed(xp.eye(1, 1 + p, dtype=dtype))[0].any(), self.unit == 0)


def aliasing_of(
    spectrum: Spectrum, mean: Array, basis: Basis | None = None, places: slice = slice(None)
) -> Aliasing | None:
    """The columns are those at ``places`` in the spectrum. The host gives None at full rank."""
    if backend.host and not spectrum.dependent.any():
        return None
    spectrum, mean, basis = backend.stop_gradient((spectrum, mean, basis))
    span, scale = unit_rows(spectrum.root / nonzero(spectrum.scale)), spectrum.scale[places]
    unit = spectrum.dependent[places] / xp.where(scale > 0, scale, nonzero(abs(mean)))
    return Aliasing(mean=mean, unit=unit, span=span[:, places], basis=basis)


def tolerance(like: Array) -> float:
    """Singular vectors from moments keep only about half of the digits."""
    return float(xp.finfo(like.dtype).eps ** (1 / 3))
