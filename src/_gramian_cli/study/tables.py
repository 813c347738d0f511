"""The findings as tables: short ones to read, and whole ones for CSV."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import gramian as gm
from _gramian_cli.study.advice import finalists
from _gramian_cli.study.run import Findings
from _gramian_cli.study.trial import RateTrial, Reduced


class Shown(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    #: The number of leading columns that hold words.
    left: int


def best_runs(found: Findings) -> Shown:
    def measures(mean: float, stderr: float, floor: float, error: float) -> list[str]:
        return [
            f"{mean:.6g}",
            f"{max(mean - floor, 0):.1e}",
            "" if np.isnan(stderr) else f"{stderr:.0e}",
            "n/a" if np.isnan(error) else f"{error:.1e}",
        ]

    rows = []
    for choice in finalists(found):
        trial, at = choice.trial, choice.place
        span = "" if choice == trial.designed else choice.span
        mean, stderr = trial.summary.mean[at], trial.summary.stderr[at]
        own = measures(mean, stderr, trial.floor, trial.coef_error[at].mean())
        rows.append([trial.title, choice.schedule_name, f"{choice.learning_rate:.3g}", span, *own])
    if (reduced := found.reduced) is not None:
        seeds = reduced.sweep.over_seeds()
        own = measures(seeds.mean, seeds.stderr, reduced.floor, reduced.coef_error.mean())
        rows.append([reduced.title, "automatic", "", "", *own])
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
        yield from _runs(trial, trial.kind, trial.optimizer)
    if found.reduced is not None:
        yield from _runs(found.reduced, "variance-reduced", "sgd")


def _runs(trial: RateTrial | Reduced, kind: str, optimizer: str) -> Iterator[dict[str, object]]:
    sweep = trial.sweep
    seeds, schedules = sweep.axes["seed"], sweep.axes.get("schedule")
    failed = sweep.status >= gm.Status.DIVERGED
    for run in np.ndindex(sweep.loss.shape):
        measures: dict[str, float] = {
            "mse": sweep.loss[run],
            "excess_mse": max(sweep.loss[run] - trial.floor, 0),
            "coef_error": float(trial.coef_error[run]),
        }
        yield {
            "descent": kind,
            "batch_size": trial.batch_size or trial.rows,
            "schedule": "automatic" if schedules is None else schedules[run[1]],
            "learning_rate": sweep.learning_rate[run],
            "epochs_run": sweep.epochs_run[run],
            "status": gm.Status(int(sweep.status[run])).name,
            **{k: "" if failed[run] or np.isnan(v) else v for k, v in measures.items()},
            "closed_form_mse": trial.floor,
            "stability_limit": sweep.stability_limit,
            "rows": trial.rows,
            "optimizer": optimizer,
            "seed": seeds[run[-1]] if trial.batch_size else "",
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
