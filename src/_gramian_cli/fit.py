"""``gramian fit``: from a table to a model."""

import dataclasses
import functools
from typing import Any

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.arguments import CLASSIFIERS, DESCENTS, PENALISED, ROBUST, FitArguments
from _gramian_cli.families import check_range
from _gramian_cli.fit_report import describe, finite, print_json, print_scores, print_text
from _gramian_cli.held_out import on_folds, open_test, scores
from _gramian_cli.models import fit_model
from _gramian_cli.reading import check_output, opened, read_table
from _gramian_cli.terminal import notice, progress
from gramian._for_command import FAMILIES, Dataset, FoldOptions, Folds, strata_of

#: The options that only some models take.
_TAKEN_BY = {
    "lam": (*PENALISED, *DESCENTS),
    "l1_ratio": ("elastic-net", *DESCENTS),
    "standardize": (*PENALISED, "bayes", *DESCENTS),
    "learning_rate": DESCENTS,
    "optimizer": DESCENTS,
    "epochs": DESCENTS,
    "batch_size": ("minibatch",),
    "quantile": ("quantile",),
    "prior": ("bayes",),
    "level": (*ROBUST, "ols", "bayes"),
}
#: The options that only one family takes.
_OF_FAMILY = {"power": "tweedie", "theta": "negative_binomial"}


def run(given: FitArguments) -> None:
    computed = False  # whether the response is other than a column
    if given.formula is not None:
        from _gramian_cli.formula import apply_formula, with_columns

        given, computed = with_columns(given)
    assert given.target is not None
    model, folds, settings = given.model, given.folds, _settings(given) | _family_settings(given)
    if given.save is not None:
        check_output(given.save, "--save", [*given.files, *filter(None, [given.test])])
    labels = given.family in CLASSIFIERS
    reading = given.fit_intercept, _one_pass(given), computed
    table = read_table(given.files, given.target, given, *reading)
    if given.linked and not (computed or table.classes):
        check_range(given, table.coded(), given.files, given.target)
    target = table.target
    if given.formula is not None:
        apply_formula(table, given, target)
    if given.linked and computed:
        check_range(given, table.coded(), given.files, table.schema.target)
    test = None if given.test is None else open_test(given, table, target)
    if folds and table.rows_used < folds:
        raise ValueError(f"The table has {table.rows_used} usable rows, so pass fewer --folds.")
    if model in PENALISED and given.lam is None:
        if table.rows_used < 2:
            raise ValueError("Choosing --lam needs two rows, and the table has one. Pass --lam.")
        settings["folds"] = folds or min(10, table.rows_used)
        settings.setdefault("standardize", True)  # a file's columns come in all sorts of units
    if model in ROBUST and table.rows_used * len(table.schema.features) > limits.MAX_VALUES:
        raise ValueError(
            f"--model {model} holds all rows in memory, up to {limits.MAX_VALUES:,} values. Fit a "
            "sample of the rows, or fewer --columns."
        )
    model_name = "glm" if given.linked and model == "ols" else model
    doing = f"Fitting {model_name} to {table.rows_used:,} rows"
    with progress(doing) as update:
        data = opened(table, lambda at: update(f"{doing}: {at}"))
        data = data._replace(classes=table.classes)
        fitted, facts = fit_model(given, data, **settings)
    report = describe(model_name, table, fitted, facts)
    if model in PENALISED:
        report["standardize"] = settings.get("standardize", False)
    if _failed(report):
        if given.as_json:
            print_json(report)
        raise ValueError(f"The fit is {report['status']}, so there is no model.{_remedy(report)}")
    if _remedy(report):
        notice(f"The fit is {report['status']}.{_remedy(report)}")
    with progress("Scoring on held-out rows"):
        if folds:
            refit = functools.partial(_refit, given, settings, report)
            plan = Folds(folds, seed=given.seed)
            if (strata := strata_of(data, getattr(fitted, "_family", None))) is not None:
                plan = FoldOptions(folds, seed=given.seed).of(data, data.rows, strata)
            rare = " Its rows may be separated, or lack a class. Try --model ridge --standardize."
            report["cross_validation"] = finite(on_folds(table, plan, refit, rare * labels))
        if test is not None:
            report["test"] = finite(scores([(fitted, test)], f"{given.test}"))
    if given.save is not None:
        schema = dataclasses.replace(fitted._schema, reading=table.reading)
        gm.save(fitted._replace(_schema=schema), given.save)
        notice(f"Saved the model as {given.save}.")
    if given.as_json:
        print_json(report)
    else:
        print_text(report, fitted)
        print_scores(report)


def _refit(
    given: FitArguments, settings: dict[str, Any], report: dict[str, Any], data: Dataset
) -> gm.Fit | None:
    """The same model on other rows. A penalty that was chosen stays as it is, and so does theta."""
    if "theta" in report:  # deviances at different thetas do not compare
        settings = settings | {"theta": report["theta"]}
    if "folds" in settings:
        settings = {k: v for k, v in settings.items() if k != "folds"} | {"lam": report["lam"]}
    fitted, facts = fit_model(given, data, **settings)
    return None if _failed(facts) else fitted


def _failed(facts: dict[str, Any]) -> bool:
    return facts.get("mse", facts.get("mean_deviance")) is None


def _one_pass(given: FitArguments) -> bool:
    """Whether the rows' moments are, as a rule, all that the fit needs."""
    fixed = given.model in PENALISED and given.lam is not None
    plain = given.degree == 1 and not (given.folds or given.linked or given.formula)
    return (fixed or given.model in ("ols", "bayes")) and plain


def _remedy(report: dict[str, Any]) -> str:
    """The library's warnings give the cause, and this the flags."""
    if report["model"] in DESCENTS:
        exact = "without --model" if "family" in report else "with --model ols or ridge"
        return {
            "NOT_CONVERGED": f" Pass more --epochs, or solve it exactly {exact}.",
            "DIVERGED": " Lower --learning-rate, or leave it out.",
        }.get(report["status"], "")
    if report["model"] == "bayes" and report["status"] == "NOT_CONVERGED":
        return " Try --model ridge."
    if report["model"] == "glm" and report["status"] == "DIVERGED":
        return " Pass --model ridge --standardize, or leave columns out with --exclude."
    if report["model"] in ("ols", "glm") and report["status"] in (
        "RANK_DEFICIENT",
        "ILL_CONDITIONED",
    ):
        return " Leave columns out with --exclude, or pass --model ridge."
    return ""


def _settings(arguments: FitArguments) -> dict[str, Any]:
    """The options that were given. One that would have no effect is a mistake."""
    given = {n: v for n in _TAKEN_BY if (v := vars(arguments)[n]) is not None}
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


def _family_settings(given: FitArguments) -> dict[str, Any]:
    family, model = given.family, given.model
    own = {name: value for name in _OF_FAMILY if (value := vars(given)[name]) is not None}
    for name in own:
        if family != _OF_FAMILY[name]:
            raise ValueError(f"--{name} is for --family {_OF_FAMILY[name]}, not {family}.")
    if not given.linked:
        return {}
    if given.prior == "laplace":
        raise ValueError(f"--prior laplace is for --family gaussian, not {family}.")
    if model in ROBUST or (model == "bayes" and FAMILIES[family].dispersed):
        raise ValueError(f"--model {model} cannot be combined with --family {family}.")
    if given.degree > 1:
        raise ValueError(f"--degree cannot be combined with --family {family}.")
    if not 1 < own.get("power", 1.5) < 2:
        raise ValueError(f"--power must be between 1 and 2, not {given.power:g}.")
    if not 0 < own.get("theta", 1) < float("inf"):
        raise ValueError(f"--theta must be above 0, not {given.theta:g}.")
    one_fit = model == "ols" or (model in PENALISED and given.lam is not None)
    if family == "negative_binomial" and given.theta is None and not one_fit:
        raise ValueError(
            f"--model {model} needs {'--lam or ' * (model in PENALISED)}--theta with --family "
            f"{family}. A fit without --model estimates theta."
        )
    return own | {"loss" if model in DESCENTS else "family": family}
