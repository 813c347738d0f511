"""What the findings mean, in the words that the terminal and the report share."""

import gramian as gm
from _gramian_cli.study.models import Candidate, is_exact
from _gramian_cli.study.rates import RateTrial
from _gramian_cli.study.run import Findings

CREDIT = (
    "The diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004), "
    "“Least Angle Regression”, in raw units."
)
#: Held-out error this many times the training error is called overfitting.
OVERFIT = 1.25


def introduction(found: Findings) -> list[str]:
    dataset, table = found.dataset, found.dataset.table
    count = len(dataset.features)
    lines = [
        f"{dataset.file or 'Diabetes'}: predicting {table.schema.target} from {count:,} "
        f"feature{'s' * (count != 1)}, on {table.rows_used:,} rows."
    ]
    if dataset.file is None:
        lines.append(CREDIT)
    if dataset.step > 1:
        lines.append(
            "The closed form, batch descent and the linear models use all rows. Stochastic and "
            "mini-batch descent, polynomials and the learning curve use a sample: one row in "
            f"every {dataset.step:,}, which is {len(dataset.sample.y):,} rows."
        )
    return lines


def closed_form(found: Findings) -> str:
    dataset, exact = found.dataset, found.dataset.exact
    text = (
        f"The closed form has MSE {dataset.floor:.6g}. Plain batch descent on standardised columns "
        f"is stable below the rate {found.trials[0].sweep.stability_limit:.3g}."
    )
    if exact.status == gm.Status.RANK_DEFICIENT:
        text += (
            f" The {len(dataset.features):,} features have rank {exact.rank:,}, so many "
            "coefficients fit equally well and only the MSE is compared."
        )
    elif exact.status != gm.Status.OK:
        text += " The features are too nearly dependent to compare coefficients."
    return text


def finalists(found: Findings) -> list[tuple[RateTrial, tuple[int, int]]]:
    """Each kind's best run at a constant rate, and its best under decay."""
    runs = ((trial, trial.best(decayed)) for trial in found.trials for decayed in (False, True))
    return [(trial, run) for trial, run in runs if run is not None]


def recommendation(found: Findings) -> tuple[str, str]:
    """A sentence, and the Python that repeats the run."""
    # Among runs that tie to rounding, the earlier kind takes fewer updates.
    rounding = 1e-12 * found.dataset.variance
    trial, run = min(finalists(found), key=lambda pair: max(pair[0].excess[pair[1]], rounding))
    rate, call = trial.sweep.learning_rate[run], trial.schedule_call(run)
    pace = f"from the rate {rate:g} with {trial.schedule_name(run)} decay"
    excess = trial.excess[run]
    distance = f"{excess:.2g} above" if excess > rounding else "to rounding"
    sentence = (
        f"Use {trial.kind} descent {pace if call else f'at the constant rate {rate:g}'}: after "
        f"{found.epochs:,} epochs its MSE is {trial.sweep.loss[run]:.6g}, which is "
        f"{distance} the closed form's{' on the sample' * (trial.step > 1)}. "
        "Where only the fit matters, gm.ols(X, y) is exact and needs no rate."
    )
    rows = f"[::{trial.step}]" * (trial.step > 1)
    arguments = [f"X{rows}, y{rows}, learning_rate={rate:g}, epochs={found.epochs}, tol=0"]
    arguments += [f"weights=weights{rows}"] * (found.dataset.sample.weights is not None)
    arguments += [f"batch_size={trial.batch_size}, seed={found.seed}"] * bool(trial.batch_size)
    lines = [", ".join(arguments), *[f"schedule={call}"] * bool(call)]
    code = ["import gramian as gm", *["import optax"] * ("optax" in (call or "")), *_loading(found)]
    return sentence, "\n".join([*code, "fit = gm.descend(", *(f"    {s}," for s in lines), ")"])


def _loading(found: Findings) -> list[str]:
    table = found.dataset.table
    names = tuple(column.name for column in table.schema.columns)
    whole = len(names) == 10 and table.schema.target == "progression"
    if found.dataset.file is None and whole and names == found.dataset.features:
        return [
            "import numpy as np",
            "from importlib.resources import files",
            "",
            'data = np.loadtxt(files("gramian") / "data/diabetes.csv", delimiter=",", skiprows=1)',
            "X, y = data[:, :-1], data[:, -1]",
        ]
    return [f"# X, y: the features and the target, in the {table.rows_used:,} rows that were used"]


def verdict(found: Findings) -> str:
    variance, models = found.dataset.variance, found.models
    first, chosen = models.candidates[0], models.chosen
    plain = first.name == "least squares"
    if chosen.mean > 0.99 * variance:
        return (
            "No model predicts held-out rows better than their mean does"
            f"{', and least squares overfits noise' * _overfits(first) * plain}. "
            "These features say little about the target."
        )
    explained = f"It explains {1 - chosen.mean / variance:.1%} of the variance on held-out rows."
    gain = f"lowers the held-out error by {1 - chosen.ratio:.0%}"
    if not plain:
        finding = "Least squares would overfit, so a penalty is needed."
    elif is_exact(first, variance):
        finding = "The target is an exact linear function of the features."
    elif "degree" in chosen.options:
        finding = f"A linear model underfits: {chosen.name} {gain}."
    elif chosen is not first:
        finding = f"Least squares overfits: the {chosen.name} {gain}."
    elif _overfits(first):
        finding = "Least squares overfits, and no penalty is clearly better."
    elif (rival := min(models.candidates, key=lambda c: c.ratio)).ratio < 0.99:
        finding = (
            f"There is no clear sign of under- or overfitting: {rival.name} is "
            f"{1 - rival.ratio:.0%} better on held-out rows, which is within the folds' spread."
        )
    else:
        tried = " or degree" * ("polynomial" in models.curves)
        finding = f"There is no sign of under- or overfitting: no penalty{tried} is clearly better."
    more = ""
    if _overfits(chosen) and not is_exact(chosen, variance):
        more = " Its held-out error is well above its training error, so more rows should help."
    return f"{finding} Use {model_call(chosen, found)}. {explained}{more}"


def model_call(candidate: Candidate, found: Findings) -> str:
    options = candidate.options
    weights = ", weights=weights" * (found.dataset.sample.weights is not None)
    if "lam" in options:
        return f"gm.{candidate.name}(X, y, {options['lam']:.3g}, standardize=True{weights})"
    return (
        f"gm.polyfit(X, y, {options['degree']}{weights})" if options else f"gm.ols(X, y{weights})"
    )


def _overfits(candidate: Candidate) -> bool:
    return candidate.mean > OVERFIT * candidate.train
