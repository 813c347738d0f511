"""The findings for the user: a summary on the terminal, a report and two tables on disk."""

import base64
import csv
import importlib.metadata
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2

from _gramian_cli.study import advice, models, paths, tables
from _gramian_cli.study.run import Findings
from _gramian_cli.study.trial import TIE
from _gramian_cli.terminal import plain, say, show_table
from gramian._for_command import atomic


def print_summary(found: Findings, out: Path, names: Sequence[str]) -> None:
    sentence, code = advice.recommendation(found)
    runs, best = tables.best_runs(found), tables.best_models(found)
    _paragraph(*advice.introduction(found))
    heading = f"1. Which rate? The best settings after {found.plan.epochs:,} epochs"
    _paragraph(heading, advice.reference(found))
    show_table(runs.header, runs.rows, left=runs.left)
    say()
    _paragraph(sentence)
    print(textwrap.indent(code, "    "), end="\n\n")
    if lines := advice.arrival(found) + advice.forecast(found):
        _paragraph(*lines)
    _paragraph(f"2. Which model? {models.FOLDS}-fold cross-validation", *found.models.left_out)
    show_table(best.header, best.rows, left=best.left)
    say()
    _paragraph(advice.verdict(found))
    say(f"Wrote {out / names[0]}, with {' and '.join(names[1:])} beside it.")


def _paragraph(*lines: str) -> None:
    for line in map(plain, lines):
        width = min(shutil.get_terminal_size().columns, 100)
        print(textwrap.fill(line, width, break_on_hyphens=False) if sys.stdout.isatty() else line)
    say()


def write_files(found: Findings, report: Path, results: Path, candidates: Path) -> None:
    """An earlier study's files are replaced only once all the new ones are whole."""
    with atomic(report) as page, atomic(results) as runs, atomic(candidates) as fits:
        page.write_text(_page(found), encoding="utf-8", errors="backslashreplace")
        _write_csv(runs, tables.all_runs(found))
        _write_csv(fits, tables.all_models(found))


def _write_csv(path: Path, rows: Iterable[dict[str, object]]) -> None:
    rows = list(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _page(found: Findings) -> str:
    from _gramian_cli.study.figures import pictures  # matplotlib loads while the sweeps compile

    drawn = {name: base64.b64encode(svg).decode() for name, svg in pictures(found).items()}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("_gramian_cli.study", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    sentence, code = advice.recommendation(found)
    return environment.get_template("report.html").render(
        found=found,
        table=found.dataset.table,
        introduction=advice.introduction(found),
        dataset=found.dataset,
        reference=advice.reference(found),
        forecast=advice.arrival(found) + advice.forecast(found),
        tie=TIE,
        recommendation=sentence,
        code=code,
        verdict=advice.verdict(found),
        runs=tables.best_runs(found),
        models=tables.best_models(found),
        pictures=drawn,
        folds=models.FOLDS,
        updates=paths.UPDATES,
        path_rate=paths.RATE,
        version=importlib.metadata.version("gramian"),
    )
