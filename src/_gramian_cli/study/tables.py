"""The findings as tables: short ones to read, and whole ones for CSV."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import gramian as gm
from _gramian_cli.study.advice import finalists
from _gramian_cli.study.run import Findings


class Shown(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    #: The number of leading columns that hold words.
    left: int


def best_runs(found: Findings) -> Shown:
    rows = []
    for choice in finalists(found):
        trial, designed = choice.trial, choice == choice.trial.designed
        stderr, error = trial.summary.stderr[choice.place], trial.coef_error[choice.place].mean()
        rows.append(
            [
                *(trial.title, choice.schedule_name, f"{choice.learning_rate:.3g}"),
                "" if designed else choice.span,
                f"{trial.summary.mean[choice.place]:.6g}",
                f"{max(trial.summary.mean[choice.place] - trial.floor, 0):.1e}",
                "" if np.isnan(stderr) else f"{stderr:.0e}",
                "n/a" if np.isnan(error) else f"{error:.1e}",
            ]
        )
    header = ["descent", "schedule", "rate", "rates that tie", found.dataset.measure, "excess"]
    return Shown([*header, "± s.e.", "coef. error"], rows, 2)


def best_models(found: Findings) -> Shown:
    candidates = found.models.candidates
    rows = [
        [
            c.name + " (sample)" * (c.rows < found.dataset.table.rows_used),
            f"{c.options['lam']:.3g}" if "lam" in c.options else "",
            *(f"{c.train:.5g}", f"{c.mean:.5g}", f"{c.stderr:.3g}", f"{c.ratio:.4g}"),
        ]
        for c in candidates
    ]
    errors = (f"{part} {found.dataset.measure}" for part in ("training", "held-out"))
    return Shown(["model", "lam", *errors, "± s.e.", "ratio"], rows, 1)


def all_runs(found: Findings) -> Iterator[dict[str, object]]:
    for trial in found.trials:
        sweep = trial.sweep
        seeds, schedules = sweep.axes["seed"], sweep.axes["schedule"]
        failed = sweep.status >= gm.Status.DIVERGED
        for run in np.ndindex(sweep.loss.shape):
            measures: dict[str, float] = {
                "mse": sweep.loss[run],
                "excess_mse": max(sweep.loss[run] - trial.floor, 0),
                "coef_error": float(trial.coef_error[run]),
            }
            yield {
                "descent": trial.kind,
                "batch_size": trial.batch_size or trial.rows,
                "schedule": schedules[run[1]],
                "learning_rate": sweep.learning_rate[run],
                "epochs_run": sweep.epochs_run[run],
                "status": gm.Status(int(sweep.status[run])).name,
                **{k: "" if failed[run] or np.isnan(v) else v for k, v in measures.items()},
                "closed_form_mse": trial.floor,
                "stability_limit": sweep.stability_limit,
                "rows": trial.rows,
                "optimizer": trial.optimizer,
                "seed": seeds[run[2]] if trial.batch_size else "",
            }


def all_models(found: Findings) -> Iterator[dict[str, object]]:
    first = found.models.candidates[0]
    for name, cv in ({first.name: first.cv} | found.models.curves).items():
        sampled = cv.degrees is not None
        for index in np.ndindex(np.shape(cv.mean)):
            yield {
                "model": name,
                "degree": 1 if cv.degrees is None else cv.degrees[index],
                "lam": cv.lams[index],
                "status": gm.Status(int(np.asarray(cv.status)[index])).name,
                "training_mse": cv.train[index],
                "held_out_mse": cv.mean[index],
                "stderr": cv.stderr[index],
                "rows": len(found.dataset.sample.y) if sampled else first.rows,
            }
