"""An ``Inference`` as a plain-text table."""

from typing import Any

import numpy as np

from gramian._core.status import Status
from gramian._results.estimates import table


def summary_table(inference: Any) -> str:
    heading = [
        f"Least squares on {inference._errors}",
        f"rank {inference.rank}, condition {inference.condition:.3g}, "
        f"status {Status(int(inference.status)).name}",
    ]
    return table(inference, heading, lambda k: _measures(inference, k))


def _measures(inference: Any, k: int) -> list[str]:
    def show(name: str, digits: int = 6) -> str:
        return f"{np.ravel(getattr(inference, name))[k]:.{digits}g}"

    dof = f"{int(inference.dof):,}"
    tests = f"{int(inference._degrees_of_freedom):,}"
    spans = bool(inference._spans_constant)
    about = "" if spans or inference._fit_intercept else " (uncentred: there is no constant)"
    return [
        f"noise deviation {show('noise_std')} on {dof} degrees of freedom",
        f"R2 {show('r2')}, adjusted {show('adjusted_r2')}{about}",
        f"F({inference.rank - spans}, {tests}) {show('fvalue')}, p {show('f_pvalue', 3)}{about}",
        f"log-likelihood {show('log_likelihood', 8)}, AIC {show('aic', 8)}, BIC {show('bic', 8)}",
    ]
