"""One model of each kind. As a script, it writes the fixtures that the current format lacks.

A fixture stands for the files that users already have, so none is ever written again.
"""

import json
import tempfile
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from typer.testing import CliRunner

import gramian as gm
from _gramian_cli.app import app
from gramian._io.saved.archive import VERSION

_i = np.arange(24)
X = pd.DataFrame(
    {"größe": 100.0 + _i * 7 % 11, "dose": _i * 5 % 13 / 4, "site": ["a", "b", "c"] * 8}
)
y = 0.5 * X["größe"].to_numpy() - X["dose"].to_numpy() ** 2 + _i % 3 + _i * 11 % 7 / 5
Y = np.column_stack([y, _i % 5 - y])
#: Columns in another order, and a level missing.
NEW = pd.DataFrame({"site": ["c", "a"], "dose": [0.3, 4.0], "größe": [99.0, 104.5]})
ADAM = {"optimizer": optax.adam, "tol": 0}


def own_loss(params, X, y):
    return jnp.mean((X[:, 1] * params["slopes"][0] + params["height"] - y) ** 2)


def own_run(epochs, init):
    return gm.descend(X, y, 0.1, epochs, loss=own_loss, init=init, **ADAM)


def _thinned(post):
    """With few draws, for a small file."""
    return post._replace(_distribution=jax.tree.map(lambda a: a[::128], post._distribution))


def _quietly(fit, data):
    with warnings.catch_warnings(action="ignore", category=gm.FitWarning):
        return fit(data)


def _by_the_command():
    with tempfile.TemporaryDirectory() as folder:
        X.assign(y=y).to_csv(table := f"{folder}/table.csv", index=False)
        flags = f"--target y --missing=-999 --save {folder}/model".split()
        CliRunner().invoke(app, ["fit", table, *flags], catch_exceptions=False)
        return gm.load(f"{folder}/model")


OWN_START = {"height": 40.0, "slopes": [0.0]}

MODELS = {
    "params": lambda: gm.Params(np.array([1.0, -2, 0.5, 3]), 0.25),
    "moments": lambda: gm.moments(X, y),
    "factor": lambda: gm.qr_factor(X, y),
    "least_squares": lambda: gm.ols(X, y),
    "least_squares_responses": lambda: gm.ols(X, Y),
    "polynomial": lambda: gm.polyfit(X, y, 2),
    "penalized": lambda: gm.ridge(X, y, 0.1),
    "path": lambda: gm.path(X, y, [1.0, 0.1, 0.01]),
    "inference": lambda: gm.infer(gm.ols(X, y), X, y, cov_type="HC1"),
    "inference_polynomial": lambda: gm.infer(gm.polyfit(X, y, 2), X, y),
    "posterior": lambda: gm.bayes(X, y),
    "descent": lambda: gm.descend(X, y, 0.5, 5, **ADAM),
    "descent_own": lambda: own_run(5, OWN_START),
    "sweep": lambda: gm.sweep(
        X, y, [0.1, 0.3, 50.0], 5, schedule={"constant": None, "halved": [0.5]}, record_path=True
    ),
}
#: Those that hold fields which the first release lacked.
LATER = {
    "glm": lambda: gm.glm(X, np.floor(y) % 4 * (_i % 5), "negative_binomial", theta=2.0),
    "glm_path": lambda: gm.path(X, _i % 5 < 2, [0.1, 0.01], family="probit"),
    "glm_descent": lambda: gm.descend(X, list("xyzxxy" * 4), loss="multinomial", lam=0.1),
    "glm_sweep": lambda: gm.sweep(X, y, [0.001, 0.003], 5, loss="tweedie", power=1.2),
    "glm_classes": lambda: gm.glm(X, list("xyzxxy" * 4), "multinomial", lam=0.1),
    "glm_inference": lambda: gm.infer(gm.glm(X, y, "gamma"), X, y, cov_type="HC1"),
    "glm_posterior": lambda: gm.bayes(X, list("xyzxxy" * 4), family="multinomial", prior_cov=1),
    "serial": lambda: gm.infer(gm.ols(X, y), X, y, cov_type="HAC", lags=2),
    "clustered": lambda: gm.infer(
        gm.ols(X, y), X.loc[[*_i] * 3], np.tile(y, 3), cov_type="cluster", groups=np.arange(72) // 2
    ),
    "student": lambda: gm.bayes(X, y, student=True),
    "formula": lambda: gm.ols(
        X.assign(y=y),
        "log(y) ~ bs(dose, df=4) + C(site, Treatment('b')) * scale(größe) + poly(größe % 4)",
    ),
    "all_levels": lambda: gm.infer(gm.polyfit(X, y, 2, fit_intercept=False), X, y),
    "study": lambda: gm.sweep(
        X,
        y,
        {"sgd": [0.01, 0.1], "adam": [0.1, 0.5]},
        updates=7,
        optimizer=[optax.sgd, optax.adam],
        batch_size=5,
        average="tail",
        seed=[0, 1],
        tol=0,
    ),
    "imputed": lambda: gm.ols(gm.impute(X.mask(np.eye(24, 3, dtype=bool))), y),
    "robust": lambda: gm.huber(X, y),
    "robust_quantiles": lambda: gm.quantile(X, y, [0.3, 0.6]),
    "on_bound": lambda: gm.ols(X, y, bounds=(0, None)),
    "named_responses": lambda: gm.moments(X, pd.DataFrame(Y, columns=["u", "v"])),
    "named_responses_alone": lambda: gm.ols(np.eye(24, 4), pd.DataFrame(Y, columns=["u", "v"])),
}
#: Those that hold kinds or fields which version 0.1 lacked.
NEWER = {
    "imputed_formula": lambda: gm.ridge(
        gm.impute(X.assign(y=y, dose=X.dose.mask(_i % 7 == 3))),
        "y ~ bs(sqrt(4 - dose), df=4) + dose:site + offset(größe / 2)",
        0.1,
    ),
    "named_offset": lambda: gm.glm(X.assign(y=_i % 5), "y", "poisson", offset="dose"),
    "inference_cr2": lambda: gm.infer(gm.ols(X, y), X, y, cov_type="CR2", groups=_i // 2),
    "glm_inference_quasi": lambda: gm.infer(
        gm.glm(X, _i % 5, "poisson"), X, _i % 5, weight_type="counts", estimate_dispersion=True
    ),
    "ridge_for_each": lambda: gm.ridge(X, np.c_[y, _i % 5], [0.1, 2.0]),
    "glm_responses": lambda: gm.glm(X, np.c_[_i % 5, _i % 3], "poisson"),
    "glm_tests": lambda: gm.infer(NEWER["glm_responses"](), X, np.c_[_i % 5, _i % 3]),
    "robust_sandwich": lambda: gm.quantile(X, y, [0.3, 0.6]),
    "conformal": lambda: gm.conformal(gm.huber, X, y, folds=3),
    "fit": lambda: gm.conformal(
        lambda X, y: gm.ols(X, y).params, np.cos(np.outer(_i, [1, 2, 3, 4])), y
    ),
    "moments_of_two_floats": MODELS["moments"],
    "posterior_mixed": lambda: gm.bayes(X, Y),
    "posterior_sampled": lambda: _thinned(gm.bayes(X, y, prior="laplace")),
    "glm_link": lambda: gm.glm(X, _i % 5 < 2, link="cloglog", lam=0.1),
    "inference_aliased": lambda: _quietly(
        lambda Z: gm.infer(gm.ols(Z, y), Z, y, cov_type="HC1"), X.assign(dose=2 * X["größe"])
    ),
    "rare_gaps": lambda: gm.ols(
        gm.impute(pd.concat([X] * 3, ignore_index=True).mask(np.eye(72, 3, 2, bool))), np.tile(y, 3)
    ),
    "read_from_a_file": _by_the_command,
    "sweep_of_options": lambda: gm.sweep(X, y, [0.01, 0.1], 2, batch_size=8, seed=[0, 1]),
    "preconditioned": lambda: gm.descend(X, y, updates=4, batch_size=8, record_every="log", tol=0),
    "tuned": lambda: gm.sweep(X, y, "tune", 2, batch_size=[None, 24], tol=0),
    "trained": lambda: gm.train(
        lambda params, batch, key: own_loss(params, *batch) * params["times"],
        {name: OWN_START | {"times": 2} for name in ("one", "other")},
        (X[["größe", "dose"]].to_numpy(np.float32), y.astype(np.float32)),
        [0.1],
        2,
    ),
}
#: By the suffix of their folder.
FIXTURES = {"": MODELS, "-later": LATER, "-0.2": NEWER}


def answers(model):
    """What a user would compute from the model, by name."""
    if isinstance(model, gm.Moments | gm.Factor):
        model = gm.ols(model)
    if isinstance(model, gm.Params) or (model.coef is not None and model.names is None):
        found = {"predict": gm.predict(model, np.eye(4))}
        if getattr(model, "_calibration", None):
            found["upper"] = gm.predictive(model, np.eye(4), level=0.8).upper
        return found
    if model.coef is None:
        return {"params": np.hstack([np.ravel(leaf) for leaf in jax.tree.leaves(model.params)])}
    found = {"predict": gm.predict(model, NEW)}
    if (
        isinstance(getattr(model, "_inner", model), gm.Inference | gm.Posterior)
        or model._calibration
    ):
        found["upper"] = gm.predictive(model, NEW).upper
    if isinstance(model, gm.GLMInference | gm.GLMPosterior):
        found["mean_upper"] = gm.predictive(model, NEW).mean_upper
    return found


if __name__ == "__main__":
    for suffix, models in FIXTURES.items():
        folder = Path(__file__).parent / f"v{VERSION}{suffix}"
        folder.mkdir(exist_ok=True)
        for name, make in models.items():
            if not (folder / f"{name}.gramian").exists():
                gm.save(model := make(), folder / f"{name}.gramian")
                found = {key: np.asarray(value).tolist() for key, value in answers(model).items()}
                (folder / f"{name}.json").write_text(json.dumps(found) + "\n")
