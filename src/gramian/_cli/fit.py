"""``gramian fit``: from a table to a model."""

import enum
import functools
from pathlib import Path
from typing import Annotated, Any

from gramian._cli.options import (
    Columns,
    Exclude,
    Files,
    Level,
    Target,
    Weights,
    check_output,
    option,
    with_read_options,
)
from gramian._cli.reading import opened, read_table
from gramian._cli.terminal import notice, progress
from gramian._io.tables.options import ReadOptions


class Model(enum.StrEnum):
    OLS = "ols"
    RIDGE = "ridge"
    LASSO = "lasso"
    ELASTIC_NET = "elastic-net"
    BAYES = "bayes"
    GD = "gd"
    SGD = "sgd"
    MINIBATCH = "minibatch"


PENALISED = (Model.RIDGE, Model.LASSO, Model.ELASTIC_NET)
DESCENTS = (Model.GD, Model.SGD, Model.MINIBATCH)

#: The options that only some models take.
_TAKEN_BY = {
    "lam": (*PENALISED, *DESCENTS),
    "l1_ratio": (Model.ELASTIC_NET, *DESCENTS),
    "standardize": (*PENALISED, Model.BAYES, *DESCENTS),
    "folds": PENALISED,
    "learning_rate": DESCENTS,
    "epochs": DESCENTS,
    "batch_size": (Model.MINIBATCH,),
    "level": (Model.OLS, Model.BAYES),
}

_model, _penalty = functools.partial(option, "Model"), functools.partial(option, "Penalty")
_descent, _output = functools.partial(option, "Descent"), functools.partial(option, "Output")


@with_read_options
def fit(
    files: Files,
    target: Target,
    weights: Weights = None,
    columns: Columns = None,
    exclude: Exclude = None,
    model: Annotated[
        Model, _model("--model", "NAME", f"One of {', '.join(Model)}. The default is ols.")
    ] = Model.OLS,
    degree: Annotated[
        int, _model("--degree", "N", "Add all powers and products up to this degree.", min=1)
    ] = 1,
    fit_intercept: Annotated[
        bool, _model("--intercept/--no-intercept", None, "Fit an intercept, as by default.")
    ] = True,
    seed: Annotated[int, _model("--seed", "N", "Sets the folds and the rows' order.")] = 0,
    lam: Annotated[
        float | None,
        _penalty("--lam", "X", "Its strength. Cross-validated when absent, and 0 for descent."),
    ] = None,
    l1_ratio: Annotated[
        float | None,
        _penalty("--l1-ratio", "X", "The lasso's share: 0.5 for elastic-net, 0 for descent."),
    ] = None,
    standardize: Annotated[
        bool, _penalty("--standardize", None, "Penalise columns as if each had unit variance.")
    ] = False,
    folds: Annotated[
        int | None, _penalty("--folds", "N", "For choosing --lam. The default is 10.", min=2)
    ] = None,
    learning_rate: Annotated[
        float | None, _descent("--learning-rate", "X", "By default from the data's curvature.")
    ] = None,
    epochs: Annotated[
        int | None, _descent("--epochs", "N", "The most passes over the rows.", min=1)
    ] = None,
    batch_size: Annotated[
        int | None, _descent("--batch-size", "N", "For minibatch. The default is 32.", min=1)
    ] = None,
    save: Annotated[
        Path | None, _output("--save", "MODEL", "Write the model here, for gramian predict.")
    ] = None,
    as_json: Annotated[bool, _output("--json", None, "Print the result as JSON.")] = False,
    level: Level = None,
    *,
    options: ReadOptions,
) -> None:
    """Fit a linear model to a table, as in: gramian fit houses.csv --target price"""
    settings = _settings(model, locals())
    if save is not None:
        check_output(save, "--save", files)
    table = read_table(
        files, target, weights=weights, columns=columns, exclude=exclude, options=options
    )

    import gramian as gm
    from gramian._cli.fit_report import describe, print_json, print_text
    from gramian._cli.models import fit_model

    if model in PENALISED and lam is None:
        if table.rows_used < (folds or 2):
            raise ValueError(
                f"Choosing --lam by {folds or 2} folds needs as many rows, and the table has "
                f"{table.rows_used}. Pass --lam{' or fewer --folds' * bool(folds)}."
            )
        settings.setdefault("folds", min(10, table.rows_used))
    doing = f"Fitting {model} to {table.rows_used:,} rows"
    with progress(doing) as update, opened(table, lambda at: update(f"{doing}: {at}")) as data:
        fitted, facts = fit_model(
            model, data, degree, seed, fit_intercept=fit_intercept, **settings
        )
    report = describe(model, table, fitted, facts)
    if report["mse"] is None:
        if as_json:
            print_json(report)
        raise ValueError(f"The fit is {report['status']}, so there is no model.{_remedy(report)}")
    if _remedy(report):
        notice(f"The fit is {report['status']}.{_remedy(report)}")
    if save is not None:
        gm.save(fitted, save)
        notice(f"Saved the model as {save}.")
    if as_json:
        print_json(report)
    else:
        print_text(report, fitted)


def _remedy(report: dict[str, Any]) -> str:
    """The library's warnings give the cause, and this the flags."""
    if report["model"] in DESCENTS:
        return {
            "NOT_CONVERGED": " Pass more --epochs, or solve it exactly with --model ols or ridge.",
            "DIVERGED": " Lower --learning-rate, or leave it out.",
        }.get(report["status"], "")
    if report["model"] == Model.BAYES and report["status"] == "NOT_CONVERGED":
        return " Try --standardize, or --model ridge."
    if report["model"] == Model.OLS and report["status"] in ("RANK_DEFICIENT", "ILL_CONDITIONED"):
        return " Leave columns out with --exclude, or pass --model ridge."
    return ""


def _settings(model: Model, arguments: dict[str, Any]) -> dict[str, Any]:
    """The options that were given. One that would have no effect is a mistake."""
    given = {n: v for n in _TAKEN_BY if (v := arguments[n]) is not None and v is not False}
    for name in given:
        if model not in _TAKEN_BY[name]:
            raise ValueError(
                f"--{name.replace('_', '-')} does not apply to --model {model}. It is for "
                f"{', '.join(_TAKEN_BY[name])}."
            )
    if not 0 <= arguments["seed"] < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1:,}, not {arguments['seed']}.")
    if "folds" in given and "lam" in given:
        raise ValueError("--folds is for choosing --lam: give one or the other.")
    for name, valid, words in (
        ("lam", lambda x: 0 <= x < float("inf"), "0 or more"),
        ("l1_ratio", lambda x: 0 <= x <= 1, "from 0 to 1"),
        ("learning_rate", lambda x: 0 < x < float("inf"), "above 0"),
    ):
        if name in given and not valid(given[name]):
            raise ValueError(f"--{name.replace('_', '-')} must be {words}, not {given[name]:g}.")
    return given
