"""What the findings mean, in the words that the terminal and the report share."""

import json
from collections.abc import Mapping

import numpy as np

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.optimizers import OPTIMIZERS
from _gramian_cli.study.models import Candidate, is_exact, plain_name
from _gramian_cli.study.run import Findings
from _gramian_cli.study.trial import Choice, advised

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
    if not dataset.linear:
        held = "".join(f", at {name} {value:g}" for name, value in dataset.family_options.items())
        lines.append(f"The loss is the mean {dataset.family.replace('_', ' ')} deviance{held}.")
    if dataset.step > 1:
        users = (
            "The closed form, batch descent and the linear models use all rows. Stochastic and "
            "mini-batch descent, polynomials and the learning curve use"
        )
        lines.append(
            f"{users if dataset.linear else 'The study uses'} a sample: one row in every "
            f"{dataset.step:,}, which is {len(dataset.sample.y):,} rows."
        )
    return lines


def reference(found: Findings) -> str:
    dataset, exact = found.dataset, found.dataset.exact
    text = f"The {dataset.reference} has {dataset.measure} {dataset.floor:.6g}."
    if dataset.linear:
        limit = found.trials[0].sweep.stability_limit
        text += (
            f" Plain batch descent on standardised columns is stable below the rate {limit:.3g}."
        )
    if isinstance(exact, gm.LeastSquaresFit) and exact.status == gm.Status.RANK_DEFICIENT:
        text += (
            f" The {len(dataset.features):,} features have rank {exact.rank:,}, so many "
            "coefficients fit equally well and only the loss is compared."
        )
    elif exact.status != gm.Status.OK:
        text += " The features are too nearly dependent to compare coefficients."
    return text


def finalists(found: Findings) -> list[Choice]:
    """Each trial's choice at a constant rate, its first under decay that ties, and its design."""
    chosen, kept = advised(found.trials), []
    for trial in found.trials:
        choices = trial.choices()
        decayed = [choice for choice in choices if choice.schedule_name != "constant"]
        least = min((choice.least for choice in decayed), default=0)
        tied = [choice for choice in decayed if choice.least <= trial.bar(least)]
        tied.sort(key=lambda choice: choice != chosen)
        kept += [choice for choice in choices if choice.schedule_name == "constant"] + tied[:1]
        kept += [c for c in [trial.designed] if c is not None and c.excess < np.inf]
    return kept


def recommendation(found: Findings) -> tuple[str, str]:
    """A paragraph, and the Python that repeats the run of its first seed."""
    dataset, plan = found.dataset, found.plan
    weights = ", weights=weights" * (dataset.sample.weights is not None)
    solver = f"gm.ols(X, y{weights})" if dataset.linear else _glm_call(found, weights)
    exactly = f"Where only the fit matters, {solver} is exact and needs no rate."
    if (choice := advised(found.trials)) is None:
        return f"No setting that was tried is stable. {exactly}", ""
    trial, rate, name = choice.trial, choice.learning_rate, choice.schedule_name
    pace = f"from the rate {rate:.3g} with the {name} schedule"
    pace = f"at the constant rate {rate:.3g}" if name == "constant" else pace
    method = f"{trial.kind} descent" + f" in batches of {trial.batch_size}" * (trial.batch_size > 1)
    method += f" by {trial.optimizer}" * (plan.optimizers != ["sgd"])
    distance = f"{choice.excess:.2g} above" if choice.excess > trial.rounding else "to rounding"
    seeds = f", on average over {trial.summary.seeds} seeds," * (trial.summary.seeds > 1)
    sentence = (
        f"Use {method} {pace}: after {plan.epochs:,} epochs its {dataset.measure}{seeds} is "
        f"{trial.summary.mean[choice.place]:.6g}, which is {distance} the {dataset.reference}'s"
        f"{' on the sample' * (trial.step > 1)}. {_ties(choice)} {exactly}"
    )
    return sentence, _code(found, choice)


def _ties(choice: Choice) -> str:
    trial = choice.trial
    within = f"with an excess of at most {trial.bar(choice.least):.2g}"
    if choice.low == choice.high:
        text = f"No neighbouring rate ties, {within}."
    else:
        place = "their middle" if choice.rate > choice.low else "the lower"
        text = f"The rates from {choice.span} tie, {within}, and this is {place}."
    if choice.low == 0 or choice.high == len(trial.rates) - 1:
        text += " The grid ends there, so rates beyond may do as well."
    if trial.batch_size and trial.summary.seeds == 1:
        text += " That is one seed's luck: pass more --seeds."
    return text


def _code(found: Findings, choice: Choice) -> str:
    trial, dataset, recipe = choice.trial, found.dataset, OPTIMIZERS[choice.trial.optimizer]
    rows = f"[::{trial.step}]" * (trial.step > 1)
    first = [f"X{rows}, y{rows}, learning_rate={choice.learning_rate}, epochs={found.plan.epochs}"]
    first += ["tol=0", *[f"weights=weights{rows}"] * (dataset.sample.weights is not None)]
    more = [f"batch_size={trial.batch_size}, seed={found.plan.seeds[0]}"] * bool(trial.batch_size)
    more += [f'schedule="{choice.schedule_name}"'] * (choice.schedule_name != "constant")
    more += _keywords(dataset.descent_options)
    own = [f"optimizer=optax.{recipe.factory}"] * (recipe.factory != "sgd")
    code = ["import gramian as gm", *["import optax"] * bool(own), *_loading(found)]
    own += [f"optimizer_options={recipe.options}"] * bool(recipe.options)
    lines = (f"    {', '.join(part)}," for part in (first, more, own) if part)
    return "\n".join([*code, "fit = gm.descend(", *lines, ")"])


def arrival(found: Findings) -> list[str]:
    """How the run did that needs no rate."""
    if (reduced := found.reduced) is None:
        return []
    sweep, dataset = reduced.sweep, found.dataset
    rows = f"[::{dataset.step}]" * (dataset.step > 1)
    call = [
        f"X{rows}, y{rows}, batch_size={reduced.batch_size}",
        *_keywords(dataset.descent_options),
    ]
    call += [f"weights=weights{rows}"] * (dataset.sample.weights is not None)
    effort = f"{sweep.epochs_run.max():,} epochs, or {sweep.passes.max():,.0f} passes over the rows"
    outcome = (
        f"ends {max(sweep.loss.mean() - reduced.floor, 0):.2g} above the {dataset.reference} after"
    )
    if (sweep.status < gm.Status.NOT_CONVERGED).all():
        outcome = f"reaches the {dataset.reference} within"
    return [
        f"Given no rate, gm.descend({', '.join(call)}) reduces the variance of its batches and "
        f"preconditions its steps. It {outcome} {effort}."
    ]


def forecast(found: Findings) -> list[str]:
    """How the designed schedule did, and how far to trust the forecast."""
    foreseen = [trial for trial in found.trials if trial.forecast is not None]
    if not found.dataset.linear:
        return [
            "The forecast, the designed schedule and the picture of three paths are left out: "
            "they need squared loss."
        ]
    if not foreseen:
        return [
            "There is no forecast and no designed schedule: they are for sgd, "
            f"with at most {limits.STUDY_FORECAST_FEATURES} features."
        ]
    lines = []
    if not found.plan.design and foreseen[-1].batch_size:
        lines.append("To try a schedule designed from the forecast, add designed to --schedule.")
    for trial in foreseen:
        if trial.design is None or (designed := trial.designed) is None:
            continue
        rows = f"[::{trial.step}]" * (trial.step > 1)
        weights = f", weights=weights{rows}" * (found.dataset.sample.weights is not None)
        call = f"X{rows}, y{rows}, {found.plan.epochs}, batch_size={trial.batch_size}{weights}"
        expected = max(trial.design.loss - trial.floor, trial.rounding)
        usual = min((choice.least for choice in trial.choices()), default=np.inf)
        outcome = f"ends at {designed.excess:.2g}" if designed.excess < np.inf else "is unstable"
        lines.append(
            f"The schedule from gm.design_schedule({call}) was forecast to end at an excess of "
            f"{expected:.2g}, and {outcome}. The best usual schedule and rate for those batches "
            f"ends at {usual:.2g}."
        )
    statuses = (trial.forecast.status for trial in foreseen if trial.forecast is not None)
    if any(np.mean(status == gm.Status.UNRELIABLE) > 0.5 for status in statuses):
        lines.append("Extreme rows make the forecast unreliable here: go by the measured runs.")
    return lines


def _loading(found: Findings) -> list[str]:
    table = found.dataset.table
    names = tuple(column.name for column in table.schema.columns)
    whole = len(names) == 10 and table.schema.target == "progression"
    if found.dataset.file is None and whole and names == found.dataset.features:
        return ["", "X, y = gm.datasets.diabetes()"]
    return [f"# X, y: the features and the target, in the {table.rows_used:,} rows that were used"]


def verdict(found: Findings) -> str:
    variance, models = found.dataset.variance, found.models
    first, chosen = models.candidates[0], models.chosen
    name = plain_name(found.dataset)
    plain, subject = first.name == name, name.capitalize()
    if chosen.mean > 0.99 * variance:
        return (
            "No model predicts held-out rows better than their mean does"
            f"{f', and {name} overfits noise' * _overfits(first) * plain}. "
            "These features say little about the target."
        )
    spread = "variance" if found.dataset.linear else "deviance"
    explained = f"It explains {1 - chosen.mean / variance:.1%} of the {spread} on held-out rows."
    gain = f"lowers the held-out error by {1 - chosen.ratio:.0%}"
    if not plain:
        finding = f"{subject} would overfit, so a penalty is needed."
    elif is_exact(first, variance):
        finding = "The target is an exact linear function of the features."
    elif "degree" in chosen.options:
        finding = f"A linear model underfits: {chosen.name} {gain}."
    elif chosen is not first:
        finding = f"{subject} overfits: the {chosen.name} {gain}."
    elif _overfits(first):
        finding = f"{subject} overfits, and no penalty is clearly better."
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
    penalty = f"{options['lam']:.3g}, standardize=True" if "lam" in options else ""
    if not found.dataset.linear:
        ratio = f", l1_ratio={options['l1_ratio']:g}, lam={penalty}" if penalty else ""
        return _glm_call(found, ratio + weights)
    if candidate.centred:
        terms = f"gm.polynomial_features(X - X.mean(0), {options['degree']})"
        return f"gm.ridge({terms}, y, {penalty}{weights})"
    if penalty:
        return f"gm.{candidate.name}(X, y, {penalty}{weights})"
    return (
        f"gm.polyfit(X, y, {options['degree']}{weights})" if options else f"gm.ols(X, y{weights})"
    )


def _glm_call(found: Findings, more: str) -> str:
    own = [f'"{found.dataset.family}"', *_keywords(found.dataset.family_options)]
    return f"gm.glm(X, y, {', '.join(own)}{more})"


def _keywords(options: Mapping[str, object]) -> list[str]:
    return [f"{name}={json.dumps(value)}" for name, value in options.items()]


def _overfits(candidate: Candidate) -> bool:
    return candidate.mean > OVERFIT * candidate.train
