"""Each command's arguments and flags, as the fields of a class whose docstring is its help."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer
from typer.models import OptionInfo

ModelName = Literal[
    "ols", "ridge", "lasso", "elastic-net", "bayes", "gd", "sgd", "minibatch", "quantile", "huber"
]
OptimizerName = Literal["sgd", "momentum", "nesterov", "adam", "rmsprop", "adagrad", "lion"]
PENALISED = ("ridge", "lasso", "elastic-net")
ROBUST = ("quantile", "huber")
DESCENTS = ("gd", "sgd", "minibatch")
#: The rest are the library's own, whose import would make --help wait for JAX.
SCHEDULES = ("constant", "cosine", "linear", "exponential", "inverse-time", "warmup-stable-decay")
CLASSIFIERS = ("binomial", "probit", "multinomial")
Likelihood = Literal[
    "gaussian",
    "binomial",
    "probit",
    "multinomial",
    "poisson",
    "negative_binomial",
    "gamma",
    "tweedie",
]
LinkName = Literal["logit", "probit", "cloglog", "log", "identity", "inverse"]
CovType = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "CR1", "CR2", "HAC"]
CLUSTERED = ("cluster", "CR1", "CR2")

_FILE = "A CSV, TSV, Excel or Parquet file, or a pattern such as 'parts/*.csv'."
_LIST = "Repeat it, or separate names with commas."
_OPTIMIZERS = f"{', '.join(get_args(OptimizerName))}. The default is sgd."
_SCHEDULES = "constant,cosine,inverse-time,exponential"
_SEED = "Sets the folds and the rows' order."


def _option(panel: str, flag: str, metavar: str | None, text: str, **more: Any) -> OptionInfo:
    return typer.Option(
        flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **more
    )


def _check_level(level: float | None) -> float | None:
    if level is not None and not 0 < level < 1:
        raise typer.BadParameter(f"{level:g} is not between 0 and 1, as 0.95 is.")
    return level


_column, _reading, _model, _penalty, _descent, _scores, _output, _study = (
    functools.partial(_option, panel)
    for panel in (
        "Columns",
        "Reading",
        "Model",
        "Penalty",
        "Descent",
        "Held-out error",
        "Output",
        "Study",
    )
)
_TARGET = _column("--target", "COLUMN", "The column to predict.")

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help=_FILE, show_default=False)]
Weights = Annotated[str | None, _column("--weights", "COLUMN", "Each row's relative weight.")]
Columns = Annotated[list[str] | None, _column("--columns", "NAMES", f"Use only these. {_LIST}")]
Exclude = Annotated[list[str] | None, _column("--exclude", "NAMES", f"Leave these out. {_LIST}")]
Level = Annotated[
    float | None,
    _output("--level", "X", "Of intervals. The default is 0.95.", callback=_check_level),
]


@dataclass(frozen=True, kw_only=True)
class ReadArguments:
    separator: Annotated[
        str | None, _reading("--separator", "CHAR", "The character between fields, or 'tab'.")
    ] = None
    header: Annotated[
        bool | None, _reading("--header/--no-header", None, "Whether the first row holds names.")
    ] = None
    skip: Annotated[
        int | None, _reading("--skip", "N", "The number of lines above the header.")
    ] = None
    decimal: Annotated[str | None, _reading("--decimal", "CHAR", "The decimal mark: . or ,")] = None
    thousands: Annotated[
        str | None, _reading("--thousands", "CHAR", "The mark between groups of three digits.")
    ] = None
    encoding: Annotated[
        str, _reading("--encoding", "NAME", "Such as cp1252. The default is UTF-8.")
    ] = "utf-8"
    missing: Annotated[
        list[str] | None, _reading("--missing", "TEXT", "Another spelling of a missing value.")
    ] = None
    sheet: Annotated[
        str | None, _reading("--sheet", "NAME", "Of a workbook. The default is the first.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class TableArguments(ReadArguments):
    categorical: Annotated[
        list[str] | None, _column("--categorical", "NAMES", f"Read these as categories. {_LIST}")
    ] = None


@dataclass(frozen=True, kw_only=True)
class FitArguments(TableArguments):
    """Fit a linear model to a table, as in: gramian fit houses.csv --target price"""

    files: Files
    target: Annotated[str | None, _TARGET] = None
    formula: Annotated[
        str | None, _column("--formula", "TEXT", "In place of --target, as in 'log(y) ~ a * b'.")
    ] = None
    weights: Weights = None
    columns: Columns = None
    exclude: Exclude = None
    impute: Annotated[
        bool, _column("--impute", None, "Keep rows with missing cells: use the mean, or a level.")
    ] = False
    model: Annotated[
        ModelName,
        _model("--model", "NAME", f"One of {', '.join(get_args(ModelName))}. The default is ols."),
    ] = "ols"
    degree: Annotated[
        int, _model("--degree", "N", "Add all powers and products up to this degree.", min=1)
    ] = 1
    fit_intercept: Annotated[
        bool, _model("--intercept/--no-intercept", None, "Fit an intercept, as by default.")
    ] = True
    seed: Annotated[int, _model("--seed", "N", _SEED)] = 0
    lam: Annotated[
        float | None,
        _penalty("--lam", "X", "Its strength. Cross-validated when absent, and 0 for descent."),
    ] = None
    l1_ratio: Annotated[
        float | None,
        _penalty("--l1-ratio", "X", "The lasso's share: 0.5 for elastic-net, 0 for descent."),
    ] = None
    standardize: Annotated[
        bool | None,
        _penalty(
            "--standardize/--no-standardize",
            None,
            "Penalise columns as if each had unit variance, as a --lam that is chosen does.",
        ),
    ] = None
    folds: Annotated[
        int | None,
        _scores("--folds", "N", "Score on N folds. Also for choosing --lam, by 10.", min=2),
    ] = None
    test: Annotated[str | None, _scores("--test", "FILE", "Score on this table's rows.")] = None
    learning_rate: Annotated[
        float | None, _descent("--learning-rate", "X", "By default from the data's curvature.")
    ] = None
    optimizer: Annotated[
        OptimizerName | None, _descent("--optimizer", "NAME", f"One of {_OPTIMIZERS}")
    ] = None
    epochs: Annotated[
        int | None, _descent("--epochs", "N", "The most passes over the rows.", min=1)
    ] = None
    batch_size: Annotated[
        int | None, _descent("--batch-size", "N", "For minibatch. The default is 32.", min=1)
    ] = None
    save: Annotated[
        Path | None, _output("--save", "MODEL", "Write the model here, for gramian predict.")
    ] = None
    as_json: Annotated[bool, _output("--json", None, "Print the result as JSON.")] = False
    level: Level = None
    prior: Annotated[
        Literal["gaussian", "laplace"] | None,
        _model("--prior", "NAME", "For --model bayes: gaussian, the default, or laplace."),
    ] = None
    quantile: Annotated[
        float | None, _model("--quantile", "Q", "For --model quantile. The default is 0.5.")
    ] = None
    family: Annotated[
        Likelihood,
        _model(
            "--family", "NAME", f"One of {', '.join(get_args(Likelihood))}; by default the first."
        ),
    ] = "gaussian"
    power: Annotated[
        float | None, _model("--power", "X", "For --family tweedie. The default is 1.5.")
    ] = None
    theta: Annotated[
        float | None, _model("--theta", "X", "For --family negative_binomial. Estimated if absent.")
    ] = None

    link: Annotated[
        LinkName | None,
        _model(
            "--link", "NAME", f"One of {', '.join(get_args(LinkName))}, if not the family's own."
        ),
    ] = None
    offset: Annotated[
        str | None,
        _column("--offset", "COLUMN", "Added to the linear predictor. Also as in 'log(years)'."),
    ] = None
    cluster: Annotated[
        list[str] | None,
        _column("--cluster", "NAMES", "Rows that belong together, for standard errors and folds."),
    ] = None
    cov_type: Annotated[
        CovType | None,
        _model("--cov-type", "NAME", f"Of standard errors: {', '.join(get_args(CovType))}."),
    ] = None

    @property
    def has_errors(self) -> bool:
        """Whether the model has standard errors."""
        return self.model == "ols" or (self.model in ROBUST and self.degree == 1)

    @property
    def errors(self) -> CovType | None:
        """The kind of standard errors, unless it is left to the library."""
        return self.cov_type or ("cluster" if self.cluster else None)

    @property
    def linked(self) -> bool:
        return self.family != "gaussian" or self.link not in (None, "identity")


@dataclass(frozen=True, kw_only=True)
class PredictArguments(ReadArguments):
    """Write one row of CSV for each row of a table, with intervals where the model has them."""

    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from gramian fit --save or gm.save.")
    ]
    files: Files
    out: Annotated[
        Path | None, _output("--out", "FILE", "Write CSV or .parquet here, not to standard output.")
    ] = None
    keep: Annotated[
        list[str] | None, _output("--keep", "NAMES", f"Copy these columns, such as ids. {_LIST}")
    ] = None
    level: Level = None


@dataclass(frozen=True, kw_only=True)
class StudyArguments(TableArguments):
    """Find which learning rate, schedule and model suit a table, and write a report."""

    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]",
            help=f"{_FILE} Without one, the diabetes data of Efron and others (2004).",
            show_default=False,
        ),
    ] = None
    target: Annotated[str | None, _TARGET] = None
    weights: Weights = None
    columns: Columns = None
    exclude: Exclude = None
    epochs: Annotated[
        int, _study("--epochs", "N", "For each run; by default 100.", min=1, max=10_000)
    ] = 100
    optimizer: Annotated[str, _study("--optimizer", "LIST", f"Any of {_OPTIMIZERS}")] = "sgd"
    batch_size: Annotated[
        str | None, _study("--batch-size", "LIST", "Rows in a batch. The default is full,32,1.")
    ] = None
    schedule: Annotated[
        str,
        _study(
            "--schedule",
            "LIST",
            f"By default {_SCHEDULES}. Also linear, warmup-stable-decay, designed.",
        ),
    ] = _SCHEDULES
    seeds: Annotated[
        int,
        _study("--seeds", "N", "Repeats of each run in batches; by default 5.", min=1, max=1000),
    ] = 5
    family: Annotated[
        Likelihood,
        _study(
            "--family", "NAME", f"One of {', '.join(get_args(Likelihood))}; by default the first."
        ),
    ] = "gaussian"
    seed: Annotated[int, _study("--seed", "N", _SEED, min=0, max=2**32 - 1)] = 0
    out: Annotated[
        Path, _study("--out", "DIR", "For the report. The default is gramian-study.")
    ] = Path("gramian-study")
