"""An ``Inference`` as a plain-text table."""

from typing import Any

import numpy as np

from gramian._core.status import Status

#: The columns of the table after ``coef``; the intercept's are the fields ``intercept_<name>``.
COLUMNS = ("stderr", "tvalue", "pvalue", "lower", "upper")


def term_columns(inference: Any) -> dict[str, Any]:
    """``term``, and an array (terms, k) for each statistic."""
    terms = ["intercept", *(inference.names or (f"x{j}" for j in range(len(inference.coef))))]
    pairs = {"coef": "intercept"} | {name: f"intercept_{name}" for name in COLUMNS}
    columns = {
        name: np.insert(getattr(inference, name), 0, getattr(inference, first), 0)
        for name, first in pairs.items()
    }
    skip = int(not inference._fit_intercept)
    return {"term": terms[skip:]} | {
        name: values.reshape(len(terms), -1)[skip:] for name, values in columns.items()
    }


def summary_table(inference: Any) -> str:
    columns = term_columns(inference)
    terms = [_plain(term) for term in columns.pop("term")]
    level = f"{100 * float(inference.level):g}%"
    header = ["", "coef", "stderr", "t", "p", f"{level} lower", f"{level} upper"]
    lines = [
        f"Least squares on {int(inference.count):,} rows, {inference.cov_type} standard errors",
        f"rank {inference.rank}, condition {inference.condition:.3g}, "
        f"status {Status(int(inference.status)).name}",
    ]
    for k in range(np.size(inference.intercept)):
        formats = zip(columns.values(), (".6g", ".4g", ".2f", ".3g", ".6g", ".6g"), strict=True)
        cells = [[_number(v, spec) for v in values[:, k]] for values, spec in formats]
        lines += [""] if inference._vector else ["", f"Response {k}"]
        lines += [*_aligned(header, [terms, *cells]), "", *_measures(inference, k)]
    return "\n".join(lines)


def _measures(inference: Any, k: int) -> list[str]:
    def show(name: str, digits: int = 6) -> str:
        return f"{np.ravel(getattr(inference, name))[k]:.{digits}g}"

    dof = f"{int(inference.dof):,}"
    spans = bool(inference._spans_constant)
    about = "" if spans or inference._fit_intercept else " (uncentred: there is no constant)"
    return [
        f"noise deviation {show('noise_std')} on {dof} degrees of freedom",
        f"R2 {show('r2')}, adjusted {show('adjusted_r2')}{about}",
        f"F({inference.rank - spans}, {dof}) {show('fvalue')}, p {show('f_pvalue', 3)}{about}",
        f"log-likelihood {show('log_likelihood', 8)}, AIC {show('aic', 8)}, BIC {show('bic', 8)}",
    ]


def _aligned(header: list[str], columns: list[list[str]]) -> list[str]:
    columns = [[title, *cells] for title, cells in zip(header, columns, strict=True)]
    widths = [max(map(len, cells)) for cells in columns]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in zip(*columns, strict=True)
    ]


def _number(value: float, spec: str) -> str:
    return format(value, ".3g" if spec.endswith("f") and abs(value) >= 1e6 else spec)


def _plain(text: str) -> str:
    """Control characters as escapes, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
