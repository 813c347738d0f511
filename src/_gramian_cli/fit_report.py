"""A fitted model as JSON or as text."""

import json
import math
from typing import Any

import numpy as np

import gramian as gm
from _gramian_cli.tables.table import Table
from _gramian_cli.terminal import say, show_table
from gramian._for_command import Linked

#: The single numbers that some kinds of model have, and their names in text.
_MEASURES = {
    "lam": "lam",
    "l1_ratio": "l1 ratio",
    "folds": "folds",
    "held_out_mse": "held-out MSE",
    "held_out_deviance": "held-out mean deviance",
    "learning_rate": "learning rate",
    "epochs_run": "epochs",
    "prior_scale": "prior scale",
    "noise_std": "noise deviation",
    "log_evidence": "log evidence",
    "rhat": "largest R-hat",
    "ess": "least effective sample size",
    "quantile": "quantile",
    "scale": "scale",
    "r2": "R2",
    "mse": "training MSE",
    "theta": "theta",
    "power": "power",
    "mean_deviance": "training mean deviance",
    "accuracy": "training accuracy",
}
#: Those that a table of standard errors prints itself.
_LIKELIHOODS = "deviance", "null_deviance", "dispersion", "log_likelihood", "aic", "bic"
_SCORES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "mean_deviance": "mean deviance",
    "accuracy": "accuracy",
}


def describe(model: str, table: Table, fit: Any, facts: dict[str, Any]) -> dict[str, Any]:
    """What ``--json`` prints. A value that is not finite is None."""
    report = {
        "model": model,
        "target": table.schema.target,
        "status": fit.status.name,
        "rows_read": table.rows_read,
        "rows_used": table.rows_used,
        "missing": table.missing,
        "intercept": _by_class(fit, fit.intercept),
        "coef": _by_name(fit, fit.coef),
    }
    if len(report["coef"]) < len(fit.names):
        raise ValueError("A column has the name of a polynomial term, such as 'x^2'. Rename it.")
    for name in ("stderr", "pvalue", "std", "lower", "upper"):
        if hasattr(fit, name):
            report[f"intercept_{name}"] = _by_class(fit, getattr(fit, f"intercept_{name}"))
            report[name] = _by_name(fit, getattr(fit, name))
    measures = {name: facts.get(name, getattr(fit, name, None)) for name in _MEASURES}
    known = {name: _number(value) for name, value in measures.items() if value is not None}
    if not isinstance(fit, Linked):
        return report | known | {"mse": known.get("mse")}
    known |= {name: _number(getattr(fit, name)) for name in _LIKELIHOODS if hasattr(fit, name)}
    about = {"family": fit.family} | ({"classes": fit.classes} if fit.classes else {})
    return report | about | known | {"mean_deviance": known.get("mean_deviance")}


def print_json(report: dict[str, Any]) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def print_text(report: dict[str, Any], fit: Any) -> None:
    model = " ".join(report[name] for name in ("family", "model") if name in report)
    say(f"{report['target']}: {model} on {report['rows_used']:,} rows, {report['status']}")
    if len(classes := report.get("classes", ())) == 2 and fit._vector:
        say(f"{classes[1]!r} against {classes[0]!r}")
    say()
    shown = [name for name in _MEASURES if report.get(name) is not None]
    if isinstance(fit, gm.Inference | gm.RobustFit | gm.GLMInference):
        print(str(fit).partition("\n\n")[2])
        if not isinstance(fit, gm.GLMInference):
            return
    else:
        _print_coefficients(report, fit)
    say(", ".join(f"{_MEASURES[name]} {_readable(report[name], 6)}" for name in shown))
    if report.get("standardize"):
        say("The penalty is on standardised columns, and the coefficients are in the file's units.")


def _print_coefficients(report: dict[str, Any], fit: Any) -> None:
    """A multinomial has a table for each class."""
    header, columns = ["coef"], [[fit.intercept, *fit.coef]]
    if "std" in report:
        header += ["std", *(f"{100 * fit.level:g}% {side}" for side in ("lower", "upper"))]
        for name in ("std", "lower", "upper"):
            columns.append([getattr(fit, f"intercept_{name}"), *getattr(fit, name)])
    for label, part in zip(
        [""] if fit._vector else fit.classes, np.atleast_3d(columns).T, strict=True
    ):
        rows = zip(("intercept", *fit.names), part, strict=True)
        cells = ([name, *(f"{v:.6g}" for v in values)] for name, values in rows)
        show_table([str(label), *header], cells)
        say()


def print_scores(report: dict[str, Any]) -> None:
    """The errors on held-out rows, if any were asked for."""
    asked = [report[name] for name in ("cross_validation", "test") if name in report]
    names = [name for name in _SCORES if any(name in found for found in asked)]
    rows = [
        [
            f"{found['folds']:,} folds" if "folds" in found else "test",
            f"{found['rows']:,}",
            *(_readable(found[name], 4) for name in names),
        ]
        for found in asked
    ]
    if rows:
        say()
        show_table(["held out", "rows", *(_SCORES[name] for name in names)], rows)


def finite(numbers: dict[str, float]) -> dict[str, float | None]:
    return {name: _number(value) for name, value in numbers.items()}


def _readable(value: float | None, digits: int) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _by_name(fit: Any, values: Any) -> dict[str, Any]:
    return {name: _by_class(fit, value) for name, value in zip(fit.names, values, strict=True)}


def _by_class(fit: Any, value: Any) -> dict[str, float | None] | float | None:
    if fit._vector:
        return _number(value)
    return dict(zip(map(str, fit.classes), map(_number, value), strict=True))


def _number(value: Any) -> float | None:
    value = value.item() if hasattr(value, "item") else value
    return value if math.isfinite(value) else None
