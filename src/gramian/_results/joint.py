"""Results that concern several coefficients at once."""

from typing import Any

import numpy as np

from gramian._core.record import Values, static
from gramian._results.fit import Result
from gramian._results.tidy import row_columns


class JointTest(Result):
    """The result of ``wald`` and ``anova``.

    - ``statistic`` and ``pvalue``: one for each response, and in ``anova`` of more than two models
      for each step, along a leading axis.
    - ``distribution``: ``"F"`` or ``"chi2"``.
    - ``df``: the restrictions that are tested. ``dof``: F's denominator's, or infinity.
    """

    statistic: Values
    pvalue: Values
    df: Values
    dof: Values
    distribution: str = static()

    def _columns(self) -> dict[str, Any]:
        several = np.ndim(self.statistic) > np.ndim(self.df)
        measures = {"statistic": self.statistic, "pvalue": self.pvalue}
        df, dof = np.broadcast_arrays(np.ravel(self.df), self.dof)
        return row_columns(measures, several, self._schema, df=df, dof=dof)


class VarianceInflation(Result):
    """The result of ``vif``: ``names``, and the factors ``vif`` (p,), which are its array too."""

    vif: Values
    _names: tuple[str, ...] | None = static()

    @property
    def names(self) -> tuple[str, ...] | None:
        return self._names

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.vif, dtype)

    def _columns(self) -> dict[str, Any]:
        terms = self.names or (f"x{j}" for j in range(len(self.vif)))
        return {"term": list(terms), "vif": np.asarray(self.vif)}

    def _show(self, name: str) -> str:
        if self.names is None or not isinstance(self.vif, np.ndarray):
            return super()._show(name)
        pairs = zip(self.names, self.vif, strict=True)
        return "{\n" + "".join(f"    {term!r}: {value:.6g},\n" for term, value in pairs) + "  }"
