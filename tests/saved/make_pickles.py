"""One result and one estimator of each kind. As a script, it writes the pickles that are missing.

Version 0.1 wrote those of ``pickles-0.1``. None is ever written again.
"""

import json
import pickle
import warnings
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from saved.make_fixtures import LATER, MODELS, NEW, X, Y, answers, y

import gramian as gm
from gramian import sklearn

FOLDER = Path(__file__).parent / "pickles-0.1"
_i = np.arange(24)
A, A_NEW = X[["größe", "dose"]].to_numpy() - [105, 1], np.array([[-6, 0.3], [0.5, 2]])
COUNTS, YES, LABELS = np.floor(y) % 4 * (_i % 5), _i % 5 < 2, list("xyzxxy" * 4)
OFFSET, LAMS = _i % 4 / 5, [1.0, 0.1, 0.01]
GAPS = gm.impute(X.mask(np.eye(24, 3, dtype=bool)))
FRAME = X.assign(y=y)


def _train(init):
    def loss(params, batch, key):
        error = batch["x"] @ params["w"] - batch["y"]
        return (error**2).mean(), {"bias": error.mean()}

    data = {"x": A.astype(np.float32), "y": (y - y.mean()).astype(np.float32)}
    return gm.train(loss, init, data, [0.01, 0.03], 3, optimizer=optax.adam, validation=data)


def _grid(run, **options):
    schedules = {"constant": None, "halved": [0.5]}
    return run(X, y, [0.01, 0.1], 3, batch_size=[4, 24], schedule=schedules, **options)


def _cv(*data, **options):
    return gm.cross_validate(*data, **{"folds": 3} | options)


RESULTS = (MODELS | LATER) | {
    "glm_descent": lambda: gm.descend(X, LABELS, epochs=5, loss="multinomial", lam=0.1),
    "lasso": lambda: gm.lasso(X, Y, 0.1),
    "on_jax": lambda: gm.ridge(jnp.asarray(A), jnp.asarray(y), 0.1),
    "natural_spline": lambda: gm.ols(FRAME, "y ~ cr(dose, df=3) + I(größe**2) + site"),
    "formula_inference": lambda: gm.infer(gm.ols(FRAME, "y ~ dose * site"), FRAME, "y"),
    "binomial": lambda: gm.glm(X, np.where(YES, "yes", "no")),
    "gaussian": lambda: gm.glm(X, y, "gaussian"),
    "offset": lambda: gm.glm(X, COUNTS, "poisson", offset=OFFSET),
    "learnt_theta": lambda: gm.glm(X, COUNTS, "negative_binomial"),
    "given_prior": lambda: gm.bayes(X, Y, prior_cov=2.0, noise_std=0.5),
    "probit_posterior": lambda: gm.bayes(X, YES, family="probit"),
    "draws": lambda: gm.sample(gm.bayes(X, y), 3),
    "run_of_sweep": lambda: LATER["study"]()[1, 0, 0],
    "seed_summary": lambda: LATER["study"]().over_seeds(),
    "validated_sweep": lambda: _grid(gm.sweep, validation=(X, y + 1), patience=2),
    "train": lambda: _train({"w": np.zeros(2, np.float32)}),
    "train_fixed": lambda: _train({"w": np.zeros(2, np.float32), "size": 2, "name": "small"}),
    "forecast": lambda: _grid(gm.forecast),
    "schedule_design": lambda: gm.design_schedule(X, y, 2, batch_size=8),
    "cv": lambda: _cv(X, y, LAMS, [0.0, 1.0]),
    "cv_automatic": lambda: _cv(A, y, None, 0.0)[::20],
    "cv_responses": lambda: _cv(X, Y, LAMS, 0.0),
    "cv_degrees": lambda: _cv(A, y, [0.1, 0.0], 0.0, [1, 2]),
    "cv_leave_one_out": lambda: _cv(X, y, LAMS, 0.0, folds="loo"),
    "cv_groups": lambda: _cv(X, y, LAMS, 0.0, groups=_i // 4),
    "cv_imputed": lambda: _cv(GAPS, y, LAMS, 0.0),
    "cv_formula": lambda: _cv(FRAME, "y ~ bs(dose, df=4) + site", LAMS, 0.0),
    "cv_metric": lambda: _cv(X, y, LAMS, 0.0, metric=lambda y, p: abs(y - p).mean()),
    "cv_family": lambda: _cv(X, COUNTS, LAMS, 0.0, family="poisson"),
    "cv_classes": lambda: _cv(X, LABELS, LAMS, 0.0, family="multinomial"),
    "cv_descent": lambda: _cv(
        X, y, learning_rates=[0.01, 0.1], epochs=3, schedule={"constant": None, "halved": [0.5]}
    ),
    "learning_curve": lambda: gm.learning_curve(X, y, [10, 14], folds=3),
    "bias_variance": lambda: gm.bias_variance(A, y, [0.1, 1.0], 0.0, [1, 2], resamples=4),
    "metrics": lambda: gm.score(gm.path(X, Y, LAMS), X, Y),
    "metrics_of_family": lambda: gm.score(gm.glm(X, COUNTS, "poisson"), X, COUNTS),
    "influence": lambda: gm.influence(gm.ols(X, y), X, y),
    "wald": lambda: gm.wald(MODELS["inference"](), ["dose", "größe"]),
    "anova": lambda: gm.anova(gm.ols(FRAME, "y ~ dose"), gm.ols(FRAME, "y"), X=FRAME, y="y"),
    "vif": lambda: gm.vif(X),
    "predictive": lambda: gm.predictive(gm.bayes(X, Y), NEW),
    "predictive_of_family": lambda: gm.predictive(LATER["glm_inference"](), NEW),
}

_TARGETS = {"LogisticRegression": LABELS, "LogisticRegressionCV": YES, "PoissonRegressor": COUNTS}
ESTIMATORS = {
    name: lambda name=name: getattr(sklearn, name)().fit(A, _TARGETS.get(name, y))
    for name in sklearn.__all__
} | {"DescentRegressor": lambda: sklearn.DescentRegressor(max_iter=5).fit(A, y)}
#: Those that no file holds, with kinds or fields which version 0.1 lacked.
NEWER = {
    "comparison": lambda: gm.compare({"ols": gm.ols, "huber": gm.huber}, X, y, folds=3),
    "metrics_of_classes": lambda: gm.score(gm.glm(X, YES), X, YES),
    **{name: RESULTS[name] for name in ("cv", "learning_curve", "forecast", "seed_summary")},
}
FOLDERS = {FOLDER: RESULTS | ESTIMATORS, FOLDER.with_name("pickles-0.2"): NEWER}


def shown(value):
    """What the value predicts and shows, by name, as lists of numbers and text."""
    found = _shown(value)
    if isinstance(value, gm.CrossValidation):
        for name, fit in (("fit", value.fit), ("first", value[(0,) * np.ndim(value.mean)])):
            found |= {f"{name}.{key}": item for key, item in _predicted(fit).items()}
    return {name: item.tolist() for name, item in found.items()}


def _shown(value):
    found = {name: getattr(value, name, None) for name in dir(value) if name[0] != "_"}
    if hasattr(value, "get_params"):
        found = {name: item for name, item in found.items() if name.endswith("_")}
        found |= value.get_params()
    if hasattr(value, "to_frame"):
        found["frame"] = dict(value.to_frame())
    for name, item in list(found.items()):
        if isinstance(item, dict):
            found |= {f"{name}[{key}]": part for key, part in item.items()}
    plain = np.ndarray | np.generic | jnp.ndarray | int | float | str | pd.Series
    found = {
        name: np.asarray(item)
        for name, item in found.items()
        if isinstance(item, plain) or (type(item) is tuple and name != "params")
    }
    return found | _predicted(value)


def _predicted(value):
    if hasattr(value, "get_params"):
        found = {"predict": getattr(value, "predict_proba", value.predict)(A_NEW)}
    elif isinstance(value, gm.ScheduleDesign):
        found = {"predict": value.schedule(np.arange(7))}
    elif not isinstance(value, gm.Fit | gm.Moments | gm.Factor):
        found = {}
    elif isinstance(value, gm.Fit) and value.coef is None:
        found = {"predict": value.params.get("w", value.params.get("height"))}
    elif isinstance(value, gm.Fit) and (value.names is None or value.names[0] == "x0"):
        found = {"predict": gm.predict(value, np.eye(4) if len(value.coef) == 4 else A_NEW)}
    else:
        try:
            found = answers(value)
        except (TypeError, ValueError):
            found = {"predict": gm.predict(value, NEW, offset=[0.5, 1.0])}
    return {name: np.asarray(item) for name, item in found.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for folder, values in FOLDERS.items():
        folder.mkdir(exist_ok=True)
        for name, make in values.items():
            if not (path := folder / f"{name}.pickle").exists():
                path.write_bytes(pickled := pickle.dumps(make(), 4))
                path.with_suffix(".json").write_text(
                    json.dumps(shown(pickle.loads(pickled))) + "\n"
                )
