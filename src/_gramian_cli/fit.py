"""``gramian fit``: from a table to a model."""

import dataclasses

import numpy as np

import gramian as gm
from _gramian_cli.arguments import DESCENTS, PENALISED, FitArguments
from _gramian_cli.families import check_range
from _gramian_cli.fit_report import Report, describe, finite, print_json, print_text, scores
from _gramian_cli.formula import with_formula
from _gramian_cli.held_out import open_test
from _gramian_cli.models import fit_model, with_errors
from _gramian_cli.reading import check_output, read_table
from _gramian_cli.rows import in_passes, is_small, training_rows
from _gramian_cli.settings import Settings, parse_settings
from _gramian_cli.tables.table import Table
from _gramian_cli.terminal import notice, progress
from gramian._for_command import (
    Linked,
    Sample,
    has_intervals,
    held_out,
    schema_of,
    training_mse,
    with_gap_levels,
    with_schema,
)


def run(given: FitArguments) -> None:
    settings, given = parse_settings(given), with_formula(given)
    if given.save is not None:
        check_output(given.save, "--save", [*given.files, *filter(None, [given.test])])
    table = read_table(given.files, str(given.target), given, _one_pass(given))
    if given.linked and not table.layout.classes:
        check_range(given, table.coded(), given.files)
    test = given.test and open_test(given, given.test, table.layout, table.reading)
    clusters = table.clusters()
    folding = _folding(given, table.rows_used, clusters)
    chosen = given.model in PENALISED and given.lam is None
    name = "glm" if given.linked and given.model == "ols" else given.model
    doing = f"Fitting {name} to {table.rows_used:,} rows"
    with progress(doing) as update:
        rows = training_rows(given, table, in_passes(table, lambda at: update(f"{doing}: {at}")))
        fitted = fit_model(given, rows, settings | folding if chosen else settings)
        fit = fitted.fit
        if given.model == "ols" or (given.has_errors and given.errors):
            fit = with_errors(given, fit, rows, table.rows_used, clusters)
        fit = _named(fit, table)
        report = describe(name, table, fit, fitted.facts, settings)
        report |= _training_scores(fit, rows) if fitted.usable else {}
    remedy = _remedy(given, fit.status)
    if not fitted.usable:
        if given.as_json:
            print_json(report)
        raise ValueError(f"The fit is {fit.status.name}, so there is no model.{remedy}")
    if remedy:
        notice(f"The fit is {fit.status.name}.{remedy}")
    with progress("Scoring on held-out rows"):
        # The folds' errors give a saved regression the intervals that it lacks.
        intervals = bool(given.save) and not has_intervals(fit) and not given.linked
        if given.folds or (chosen and intervals and is_small(table)):
            # A penalty that was chosen stays, and so does theta: deviances at two do not compare.
            fixed = settings | {key: report[key] for key in ("lam", "theta") if key in report}

            def refit(X: object, y: object, weights: object = None) -> gm.Fit:
                return fit_model(given, Sample(X, y, weights), fixed).fit

            try:
                found, fit = held_out(refit, fit, rows, given.seed, intervals, **folding)
            except ValueError as error:
                rare = " Its rows may be separated, or lack a class. Try --model ridge."
                raise ValueError(f"On the folds, {error}.{rare * (name == 'glm')}") from None
            if given.folds:
                report["cross_validation"] = {"folds": given.folds} | scores(found)
        if test:
            report["test"] = scores(gm.score(fit, test.X, weights=test.weights))
    if given.save is not None:
        gm.save(fit, given.save)
        notice(f"Saved the model as {given.save}.")
    if given.as_json:
        print_json(report)
    else:
        print_text(report, fit)


def _one_pass(given: FitArguments) -> bool:
    """Whether the rows' moments are, as a rule, all that the fit needs."""
    fixed = given.model in PENALISED and given.lam is not None
    more = given.folds, given.linked, given.formula, given.impute, given.errors
    return (fixed or given.model in ("ols", "bayes")) and given.degree == 1 and not any(more)


def _folding(given: FitArguments, rows: int, clusters: np.ndarray | None) -> Settings:
    """The folds keep together the rows of each of the first clusters."""
    if clusters is not None and clusters.shape[1] > 2:
        raise ValueError(f"--cluster takes one or two columns, not {clusters.shape[1]}.")
    groups = None if clusters is None else clusters[:, 0]
    count, unit = (rows, "usable rows") if groups is None else (len(np.unique(groups)), "clusters")
    if given.folds and count < given.folds:
        raise ValueError(f"The table has {count} {unit}, so pass fewer --folds.")
    if given.model in PENALISED and given.lam is None and count < 2:
        raise ValueError(f"Choosing --lam needs two {unit}, and the table has one. Pass --lam.")
    return {"folds": given.folds or min(10, count), "groups": groups}


def _named(fit: gm.Fit, table: Table) -> gm.Fit:
    """With what the model is to remember of its file."""
    schema = schema_of(fit)
    assert schema is not None
    if gaps := {column.name: column.gap for column in table.schema.columns if column.gap}:
        schema = with_gap_levels(schema, gaps)
    if isinstance(fit, Linked) and fit.classes == (False, True) and not table.layout.classes:
        fit = dataclasses.replace(fit, classes=None)  # a condition, as in I(y > 0), is 0 or 1
    return with_schema(fit, dataclasses.replace(schema, reading=table.reading))


def _training_scores(fit: gm.Fit, rows: Sample) -> Report:
    if isinstance(fit, gm.Inference):
        return {"mse": finite(fit.rss / fit.count)}
    if not isinstance(fit, Linked):
        return {"mse": finite(training_mse(fit, rows))}
    found = scores(gm.score(fit, rows.X, weights=rows.weights))
    return {name: value for name, value in found.items() if name != "rows"}


def _remedy(given: FitArguments, status: gm.Status) -> str:
    """The library's warnings give the cause, and this the flags."""
    if given.model in DESCENTS:
        exact = "without --model" if given.linked else "with --model ols or ridge"
        return {
            "NOT_CONVERGED": f" Pass more --epochs, or solve it exactly {exact}.",
            "DIVERGED": " Lower --learning-rate, or leave it out.",
        }.get(status.name, "")
    if given.model == "bayes" and status == gm.Status.NOT_CONVERGED:
        return " Try --model ridge."
    if given.model == "ols" and given.linked and status == gm.Status.DIVERGED:
        return " Pass --model ridge, or leave columns out with --exclude."
    if given.model == "ols" and status in (gm.Status.RANK_DEFICIENT, gm.Status.ILL_CONDITIONED):
        return " Leave columns out with --exclude, or pass --model ridge."
    return ""
