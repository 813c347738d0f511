"""The findings as tables: short ones to read, and whole ones for CSV."""

from collections.abc import Iterator
from typing import Any, NamedTuple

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
    rows = [
        [
            trial.kind + f" of {trial.batch_size}" * (trial.kind == "mini-batch"),
            trial.schedule_name(run),
            f"{trial.sweep.learning_rate[run]:g}",
            f"{trial.sweep.loss[run]:.6g}",
            f"{trial.excess[run]:.1e}",
            "n/a" if np.isnan(trial.coef_error[run]) else f"{trial.coef_error[run]:.1e}",
        ]
        for trial, run in finalists(found)
    ]
    return Shown(["descent", "schedule", "best rate", "MSE", "excess", "coef. error"], rows, 2)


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
    return Shown(["model", "lam", "training MSE", "held-out MSE", "± s.e.", "ratio"], rows, 1)


def all_runs(found: Findings) -> Iterator[dict[str, Any]]:
    for trial in found.trials:
        sweep, excess, failed = trial.sweep, trial.excess, trial.failed
        for run in np.ndindex(sweep.loss.shape):
            measures = {
                "mse": sweep.loss[run],
                "excess_mse": excess[run],
                "coef_error": trial.coef_error[run],
            }
            yield {
                "descent": trial.kind,
                "batch_size": trial.batch_size or trial.rows,
                "schedule": sweep.axes["schedule"][run[1]],
                "learning_rate": sweep.learning_rate[run],
                "epochs_run": sweep.epochs_run[run],
                "status": gm.Status(int(sweep.status[run])).name,
                **{k: "" if failed[run] or np.isnan(v) else v for k, v in measures.items()},
                "closed_form_mse": trial.floor,
                "stability_limit": sweep.stability_limit,
                "rows": trial.rows,
            }


def all_models(found: Findings) -> Iterator[dict[str, Any]]:
    first = found.models.candidates[0]
    for name, cv in ({first.name: first.cv} | found.models.curves).items():
        sampled = cv.degrees is not None
        for index in np.ndindex(np.shape(cv.mean)):
            yield {
                "model": name,
                "degree": cv.degrees[index] if sampled else 1,
                "lam": cv.lams[index],
                "status": gm.Status(int(np.asarray(cv.status)[index])).name,
                "training_mse": cv.train[index],
                "held_out_mse": cv.mean[index],
                "stderr": cv.stderr[index],
                "rows": len(found.dataset.sample.y) if sampled else first.rows,
            }
