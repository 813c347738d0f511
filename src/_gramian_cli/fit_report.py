"""A fitted model as JSON or as text."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

import gramian as gm
from _gramian_cli.arguments import PENALISED
from _gramian_cli.families import class_labels
from _gramian_cli.settings import Settings
from _gramian_cli.tables.table import Table
from _gramian_cli.terminal import in_flags, say, show_table
from gramian._for_command import Linked, schema_of

#: What ``--json`` prints. A value that is not finite is None.
Report = dict[str, Any]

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
}
#: Those that a table of standard errors prints itself.
_LIKELIHOODS = "deviance", "null_deviance", "dispersion", "log_likelihood", "aic", "bic"
_SCORES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "mean_deviance": "mean deviance",
    "auc": "AUC",
    "log_loss": "log loss",
    "baseline_log_loss": "baseline",
    "accuracy": "accuracy",
    "baseline_accuracy": "baseline",
}
#: What exp(coef) is under a link, and under the log by the family.
_RATIOS = {"logit": "odds", "cloglog": "hazard"}
_LOG_RATIOS = {"binomial": "risk", "poisson": "rate", "negative_binomial": "rate"}


def describe(
    model: str, table: Table, fit: gm.Fit, facts: Mapping[str, float], settings: Settings
) -> Report:
    schema = schema_of(fit)
    assert schema is not None
    report: Report = {
        "model": model,
        "target": str(schema.formula).partition(" ~ ")[0] if schema.formula else schema.target,
        "status": fit.status.name,
        "rows_read": table.rows_read,
        "rows_used": table.rows_used,
        "missing": table.missing,
        "intercept": _by_class(fit, fit.intercept),
        "coef": _by_name(fit, fit.coef),
    }
    if len(report["coef"]) < len(fit.coef):
        raise ValueError("A column has the name of a polynomial term, such as 'x^2'. Rename it.")
    for name in ("stderr", "pvalue", "std", "lower", "upper"):
        if hasattr(fit, name):
            report[f"intercept_{name}"] = _by_class(fit, getattr(fit, f"intercept_{name}"))
            report[name] = _by_name(fit, getattr(fit, name))
    if schema.formula and schema.formula.offsets:
        report["offset"] = " + ".join(schema.formula.offsets)
    if hasattr(fit, "cov_type"):
        report["cov_type"] = fit.cov_type
    if model in PENALISED:
        report["standardize"] = settings.get("standardize", False)
    measures = {name: facts.get(name, getattr(fit, name, None)) for name in _MEASURES}
    report |= {name: finite(value) for name, value in measures.items() if value is not None}
    if not isinstance(fit, Linked):
        return report | {"mse": None}
    report |= {name: finite(getattr(fit, name)) for name in _LIKELIHOODS if hasattr(fit, name)}
    report |= {"family": fit.family, "link": fit.link, "mean_deviance": None}
    with np.errstate(over="ignore"):
        report |= {key: _by_name(fit, np.exp(values)) for key, values in _log_ratios(fit).items()}
    return report | ({"classes": fit.classes} if fit.classes else {})


def _log_ratios(fit: Linked) -> dict[str, np.ndarray]:
    """The coefficients and any intervals, under the names of their exponentials."""
    kind = _LOG_RATIOS.get(fit.family, "mean") if fit.link == "log" else _RATIOS.get(fit.link)
    if kind is None or (np.ndim(fit.intercept) and np.any(fit.coef[:, 0])):  # no reference class
        return {}
    ends = {
        f"{kind}_ratio_{end}": getattr(fit, end) for end in ("lower", "upper") if hasattr(fit, end)
    }
    return {f"{kind}_ratio": fit.coef} | ends


def scores(found: gm.Metrics) -> Report:
    """A baseline ignores the features: it gives each row these rows' shares of the classes."""
    report: Report = {"rows": int(found.count)}
    if found.deviance is None:
        return report | {name: finite(getattr(found, name)) for name in ("rmse", "mae", "r2")}
    report["mean_deviance"] = finite(found.deviance)
    if found.confusion is None:
        return report
    names = "accuracy", "baseline_accuracy", "auc", "log_loss", "brier"
    shares = (totals := found.confusion.sum(1))[totals > 0] / totals.sum()
    report |= {name: finite(getattr(found, name)) for name in names}
    report["baseline_log_loss"] = finite(abs(shares @ np.log(shares)))
    return report | {"confusion": found.confusion.tolist()}


def print_json(report: Report) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def print_text(report: Report, fit: gm.Fit) -> None:
    model = " ".join(report[name] for name in ("family", "model") if name in report)
    say(f"{report['target']}: {model} on {report['rows_used']:,} rows, {report['status']}")
    about = [f"{name} {report[name]}" for name in ("link", "offset") if name in report]
    if len(classes := report.get("classes", ())) == 2 and not np.ndim(fit.intercept):
        about.insert(0, f"{classes[1]!r} against {classes[0]!r}")
    if report.get("cov_type", "classical") != "classical":
        about.append(f"{report['cov_type']} standard errors")
    if about:
        say(", ".join(about))
    say()
    tabled = isinstance(fit, gm.Inference | gm.RobustFit | gm.GLMInference)
    if tabled:
        table, cause, advice = str(fit).partition("\n\n")[2].partition("errors are too small")
        print(table + cause + in_flags(advice))
    else:
        names = [name for name in ("coef", "std", "lower", "upper") if name in report]
        firsts = ("intercept" + f"_{name}" * (name != "coef") for name in names)
        columns = [
            [getattr(fit, first), *getattr(fit, name)]
            for first, name in zip(firsts, names, strict=True)
        ]
        _print_terms(fit, ["intercept", *report["coef"]], names, columns, 0)
    if isinstance(fit, Linked) or not tabled:
        shown = (name for name in _MEASURES if report.get(name) is not None)
        say(", ".join(f"{_MEASURES[name]} {_readable(report[name], 6)}" for name in shown))
    if report.get("standardize"):
        say("The penalty is on standardised columns, and the coefficients are in the file's units.")
    if isinstance(fit, Linked) and (ratios := _log_ratios(fit)):
        say()
        header = [next(iter(ratios)).replace("_", " "), "lower", "upper"][: len(ratios)]
        with np.errstate(over="ignore"):
            _print_terms(
                fit, list(report["coef"]), header, np.exp(list(ratios.values())), 1, gap=False
            )
    _print_scores(report, fit)


def _print_terms(
    fit: gm.Fit,
    terms: Sequence[str],
    header: Sequence[str],
    columns: ArrayLike,
    skip: int,
    gap: bool = True,
) -> None:
    """A multinomial has a table for each class, but for the first ``skip``."""
    level = f"{100 * getattr(fit, 'level', 0):g}% "
    header = [level * (name in ("lower", "upper")) + name for name in header]
    labels = class_labels(fit) if np.ndim(fit.intercept) else [""]
    tables = list(zip(labels, np.atleast_3d(columns).T, strict=True))
    for number, (label, part) in enumerate(tables[skip:] or tables):
        if number:
            say()
        cells = ([name, *(f"{v:.6g}" for v in row)] for name, row in zip(terms, part, strict=True))
        show_table([label, *header], cells)
    if gap:
        say()


def _print_scores(report: Report, fit: gm.Fit) -> None:
    """On any held-out rows; and for classes on the training rows too, with the last's confusion."""
    sets = {"training": report | {"rows": report["rows_used"]}} if "confusion" in report else {}
    if folds := report.get("cross_validation"):
        sets[f"{folds['folds']:,} folds"] = folds
    if "test" in report:
        sets["test"] = report["test"]
    if not sets:
        return
    *_, (last, found) = sets.items()
    names = [name for name in _SCORES if name in found]
    rows = [
        [label, f"{each['rows']:,}", *(_readable(each[name], 4) for name in names)]
        for label, each in sets.items()
    ]
    say()
    show_table(
        ["" if "training" in sets else "held out", "rows", *map(_SCORES.__getitem__, names)], rows
    )
    if "confusion" in found:
        labels = class_labels(fit)
        say()
        cells = (
            [f"is {label}", *(_readable(v, 4) for v in row)]
            for label, row in zip(labels, found["confusion"], strict=True)
        )
        show_table([last, *(f"called {label}" for label in labels)], cells)


def finite(value: SupportsFloat) -> float | None:
    number = np.asarray(value).item()
    return number if math.isfinite(number) else None


def _readable(value: float | None, digits: int) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _by_name(fit: gm.Fit, values: np.ndarray) -> dict[str, object]:
    return {name: _by_class(fit, v) for name, v in zip(fit.names or (), values, strict=True)}


def _by_class(fit: gm.Fit, value: np.ndarray) -> dict[str, float | None] | float | None:
    if not np.ndim(value):
        return finite(value)
    return dict(zip(class_labels(fit), map(finite, value), strict=True))
