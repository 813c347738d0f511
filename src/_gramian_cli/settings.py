"""The flags of ``gramian fit`` as the library's keywords, checked before the table is read."""

from typing import Any

from _gramian_cli.arguments import CLUSTERED, DESCENTS, PENALISED, ROBUST, FitArguments
from gramian._for_command import parse_family

Settings = dict[str, Any]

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


def parse_settings(given: FitArguments) -> Settings:
    _check_errors(given)
    settings = _model_settings(given) | _family_settings(given)
    if given.model in PENALISED and given.lam is None:
        settings.setdefault("standardize", True)  # a file's columns come in all sorts of units
    return settings


def _check_errors(given: FitArguments) -> None:
    if given.cov_type and not given.has_errors:
        raise ValueError(
            f"--cov-type does not apply to --model {given.model}. It is for ols, and without "
            "--degree for quantile and huber."
        )
    if given.cov_type in CLUSTERED and not given.cluster:
        raise ValueError(f"--cov-type {given.cov_type} needs --cluster, to name the clusters.")
    folded = given.folds or (given.model in PENALISED and given.lam is None)
    if given.cluster and not (folded or (given.has_errors and given.errors in CLUSTERED)):
        raise ValueError(
            "--cluster is for clustered standard errors and for folds, and this fit has neither. "
            "Pass --folds."
        )


def _model_settings(arguments: FitArguments) -> Settings:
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


def _family_settings(given: FitArguments) -> Settings:
    family, model = given.family, given.model
    own = {name: value for name in _OF_FAMILY if (value := vars(given)[name]) is not None}
    for name in own:
        if family != _OF_FAMILY[name]:
            raise ValueError(f"--{name} is for --family {_OF_FAMILY[name]}, not {family}.")
    if not given.linked:
        return {}
    if given.prior == "laplace":
        raise ValueError(f"--prior laplace is for --family gaussian, not {family}.")
    kind = parse_family(family, given.link)
    flag = f"--link {given.link}" if family == "gaussian" else f"--family {family}"
    if model in ROBUST or (model == "bayes" and kind.dispersed):
        raise ValueError(f"--model {model} cannot be combined with {flag}.")
    if given.degree > 1:
        raise ValueError(f"--degree cannot be combined with {flag}.")
    if given.offset and kind.joint:
        raise ValueError("--offset would move all classes of a multinomial alike. Leave it out.")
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
    return own | {"loss" if model in DESCENTS else "family": family, "link": given.link}
