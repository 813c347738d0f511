"""A fitted model as JSON or as text."""

import json
import math
from typing import Any

import gramian as gm
from _gramian_cli.terminal import say, show_table
from gramian._io.tables.table import Table

#: The single numbers that some kinds of model have, and their names in text.
_MEASURES = {
    "lam": "lam",
    "l1_ratio": "l1 ratio",
    "folds": "folds",
    "held_out_mse": "held-out MSE",
    "learning_rate": "learning rate",
    "epochs_run": "epochs",
    "prior_scale": "prior deviation",
    "noise_std": "noise deviation",
    "log_evidence": "log evidence",
    "quantile": "quantile",
    "scale": "scale",
    "r2": "R2",
    "mse": "training MSE",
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
        "intercept": _number(fit.intercept),
        "coef": _by_name(fit, fit.coef),
    }
    if len(report["coef"]) < len(fit.names):
        raise ValueError("A column has the name of a polynomial term, such as 'x^2'. Rename it.")
    for name in ("stderr", "pvalue", "std", "lower", "upper"):
        if hasattr(fit, name):
            report[f"intercept_{name}"] = _number(getattr(fit, f"intercept_{name}"))
            report[name] = _by_name(fit, getattr(fit, name))
    measures = {name: facts.get(name, getattr(fit, name, None)) for name in _MEASURES}
    known = {name: _number(value) for name, value in measures.items() if value is not None}
    return report | known | {"mse": known.get("mse")}


def print_json(report: dict[str, Any]) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def print_text(report: dict[str, Any], fit: Any) -> None:
    say(
        f"{report['target']}: {report['model']} on {report['rows_used']:,} rows, {report['status']}"
    )
    say()
    if isinstance(fit, gm.Inference | gm.RobustFit):
        print(str(fit).partition("\n\n")[2])
        return
    header, columns = ["", "coef"], [[fit.intercept, *fit.coef]]
    if "std" in report:
        header += ["std", *(f"{100 * fit.level:g}% {side}" for side in ("lower", "upper"))]
        for name in ("std", "lower", "upper"):
            columns.append([getattr(fit, f"intercept_{name}"), *getattr(fit, name)])
    rows = zip(("intercept", *fit.names), *columns, strict=True)
    show_table(header, ([name, *(f"{v:.6g}" for v in values)] for name, *values in rows))
    say()
    shown = (name for name in _MEASURES if report.get(name) is not None)
    say(", ".join(f"{_MEASURES[name]} {_readable(report[name], 6)}" for name in shown))


def print_scores(report: dict[str, Any]) -> None:
    """The errors on held-out rows, if any were asked for."""
    rows = [
        [
            f"{found['folds']:,} folds" if "folds" in found else "test",
            f"{found['rows']:,}",
            *(_readable(found[name], 4) for name in ("rmse", "mae", "r2")),
        ]
        for found in filter(None, map(report.get, ("cross_validation", "test")))
    ]
    if rows:
        say()
        show_table(["held out", "rows", "RMSE", "MAE", "R2"], rows)


def finite(numbers: dict[str, float]) -> dict[str, float | None]:
    return {name: _number(value) for name, value in numbers.items()}


def _readable(value: float | None, digits: int) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _by_name(fit: Any, values: Any) -> dict[str, float | None]:
    return dict(zip(fit.names, map(_number, values), strict=True))


def _number(value: Any) -> float | None:
    value = value.item() if hasattr(value, "item") else value
    return value if math.isfinite(value) else None
