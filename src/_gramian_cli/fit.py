"""``gramian fit``: from a table to a model."""

import functools
from typing import Any

import gramian as gm
from _gramian_cli.arguments import DESCENTS, PENALISED, ROBUST, FitArguments
from _gramian_cli.fit_report import describe, finite, print_json, print_scores, print_text
from _gramian_cli.held_out import on_folds, open_test, scores
from _gramian_cli.models import fit_model
from _gramian_cli.reading import check_output, opened, read_table
from _gramian_cli.terminal import notice, progress
from gramian._core import limits
from gramian._data.dataset import Dataset
from gramian._selection.folds import Folds

#: The options that only some models take.
_TAKEN_BY = {
    "lam": (*PENALISED, *DESCENTS),
    "l1_ratio": ("elastic-net", *DESCENTS),
    "standardize": (*PENALISED, "bayes", *DESCENTS),
    "learning_rate": DESCENTS,
    "epochs": DESCENTS,
    "batch_size": ("minibatch",),
    "quantile": ("quantile",),
    "level": (*ROBUST, "ols", "bayes"),
}


def run(given: FitArguments) -> None:
    model, folds, settings = given.model, given.folds, _settings(given)
    if given.save is not None:
        check_output(given.save, "--save", [*given.files, *filter(None, [given.test])])
    table = read_table(given.files, given.target, given, given.fit_intercept, _one_pass(given))
    test = None if given.test is None else open_test(given, table)
    if folds and table.rows_used < folds:
        raise ValueError(f"The table has {table.rows_used} usable rows, so pass fewer --folds.")
    if model in PENALISED and given.lam is None:
        if table.rows_used < 2:
            raise ValueError("Choosing --lam needs two rows, and the table has one. Pass --lam.")
        settings["folds"] = folds or min(10, table.rows_used)
    if model in ROBUST and table.rows_used * len(table.schema.features) > limits.MAX_VALUES:
        raise ValueError(
            f"--model {model} holds all rows in memory, up to {limits.MAX_VALUES:,} values. Fit a "
            "sample of the rows, or fewer --columns."
        )
    doing = f"Fitting {model} to {table.rows_used:,} rows"
    with progress(doing) as update:
        data = opened(table, lambda at: update(f"{doing}: {at}"))
        fitted, facts = fit_model(given, data, **settings)
    report = describe(model, table, fitted, facts)
    if report["mse"] is None:
        if given.as_json:
            print_json(report)
        raise ValueError(f"The fit is {report['status']}, so there is no model.{_remedy(report)}")
    if _remedy(report):
        notice(f"The fit is {report['status']}.{_remedy(report)}")
    with progress("Scoring on held-out rows"):
        if folds:
            refit = functools.partial(_refit, given, settings, report)
            report["cross_validation"] = finite(
                on_folds(table, Folds(folds, seed=given.seed), refit)
            )
        if test is not None:
            report["test"] = finite(scores([(fitted, test)], f"{given.test}"))
    if given.save is not None:
        gm.save(fitted, given.save)
        notice(f"Saved the model as {given.save}.")
    if given.as_json:
        print_json(report)
    else:
        print_text(report, fitted)
        print_scores(report)


def _refit(
    given: FitArguments, settings: dict[str, Any], report: dict[str, Any], data: Dataset
) -> gm.Fit | None:
    """The same model on other rows. A penalty that was chosen stays as it is."""
    if "folds" in settings:
        settings = {k: v for k, v in settings.items() if k != "folds"} | {"lam": report["lam"]}
    fitted, facts = fit_model(given, data, **settings)
    return None if facts["mse"] is None else fitted


def _one_pass(given: FitArguments) -> bool:
    """Whether the rows' moments are, as a rule, all that the fit needs."""
    fixed = given.model in PENALISED and given.lam is not None
    return (fixed or given.model in ("ols", "bayes")) and given.degree == 1 and not given.folds


def _remedy(report: dict[str, Any]) -> str:
    """The library's warnings give the cause, and this the flags."""
    if report["model"] in DESCENTS:
        return {
            "NOT_CONVERGED": " Pass more --epochs, or solve it exactly with --model ols or ridge.",
            "DIVERGED": " Lower --learning-rate, or leave it out.",
        }.get(report["status"], "")
    if report["model"] == "bayes" and report["status"] == "NOT_CONVERGED":
        return " Try --standardize, or --model ridge."
    if report["model"] == "ols" and report["status"] in ("RANK_DEFICIENT", "ILL_CONDITIONED"):
        return " Leave columns out with --exclude, or pass --model ridge."
    return ""


def _settings(arguments: FitArguments) -> dict[str, Any]:
    """The options that were given. One that would have no effect is a mistake."""
    given = {n: v for n in _TAKEN_BY if (v := vars(arguments)[n]) is not None and v is not False}
    for name in given:
        if arguments.model not in _TAKEN_BY[name]:
            raise ValueError(
                f"--{name.replace('_', '-')} does not apply to --model {arguments.model}. "
                f"It is for {', '.join(_TAKEN_BY[name])}."
            )
    if not 0 <= arguments.seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1:,}, not {arguments.seed}.")
    for name, valid, words in (
        ("lam", lambda x: 0 <= x < float("inf"), "0 or more"),
        ("l1_ratio", lambda x: 0 <= x <= 1, "from 0 to 1"),
        ("quantile", lambda x: 0 < x < 1, "between 0 and 1"),
        ("learning_rate", lambda x: 0 < x < float("inf"), "above 0"),
    ):
        if name in given and not valid(given[name]):
            raise ValueError(f"--{name.replace('_', '-')} must be {words}, not {given[name]:g}.")
    return given
