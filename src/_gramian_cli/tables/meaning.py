"""What each column means: numbers, categories, or something to leave out."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from _gramian_cli.tables.layout import Role
from _gramian_cli.tables.options import ReadOptions
from _gramian_cli.tables.source import Source, as_text, tidy
from _gramian_cli.tables.spelling import PLAIN, missing_spellings
from gramian._for_command import FormulaColumns, listing, show

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d)|(19|20)\d\d[-/][01]\d"
    rf"|(\w+,? )?(\d\d?\.?[- ]{_MONTH}|{_MONTH}[- ]\d\d?),?[- ]\d{{2,4}}|{_MONTH}[- ]\d{{4}})"
    r"([T ,]+\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?",
    re.IGNORECASE,
)
# Generous on purpose: "$1,200", "(3.5)" and "12 kg" must end in a message, never as levels.
# "2nd" and "4-door" are labels.
_DRESSED = re.compile(
    r"[-+−(<>≤≥~='\"$€£¥₹\s]*((USD|EUR|GBP|CHF|R\$|US\$) ?-?)?[.,]?\d[\d.,'’\s]*"
    r"([eEdD][-+]?\d+)?(?!(st|nd|rd|th)\b|-\w)([^\d.,]\D{0,11}|[a-zA-Z/ ]{1,8}[23])?"
)
_JOINED = re.compile(r"\d[\d.]*([a-zA-Z]\w*)")
#: The words of a name, in lower case and apart, that call a column an identifier.
_IDENTIFIER = re.compile(
    r"id .*|(.* )?(u?u?id|guid|identifier|key|no|nr|number|serial|#)|index|idx|row( ?names?| num)?"
    r"|obs|seq|([cfgops]|(user|cust(omer)?|client|member|person|patient|subject|student|passenger"
    r"|emp(loyee)?|account|order|item|product|row|record|case|sample|object))id"
)
#: What the target is to be. With "anything" it is what the column looks like.
TargetKind = Literal["numbers", "counts", "two classes", "classes", "anything"]


class Wanted(NamedTuple):
    """The columns that the user has asked for."""

    target: str
    kind: TargetKind = "numbers"
    weights: str | None = None
    clusters: Sequence[str] = ()
    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    #: A formula's columns, once it is told those that its dot stands for.
    formula: Callable[[Sequence[str]], FormulaColumns] | None = None


class Field(NamedTuple):
    name: str
    categorical: bool = False
    role: Role = "feature"
    #: Whether the user has called it categorical, and whether NA is then one of its levels.
    forced: bool = False
    keeps_na: bool = False


def looks_numeric(counts: Mapping[str, int]) -> bool:
    """Whether a column with these cells is one of numbers, however badly some are written."""
    plain = [count for cell, count in counts.items() if PLAIN.fullmatch(cell)]
    if 2 * len(plain) >= len(counts) or 2 * sum(plain) >= sum(counts.values()):
        return True
    # "2Story" and "4WD" are labels, unless the letters follow many numbers or look like a unit.
    suffixes = Counter(match[1] for cell in counts if (match := _JOINED.fullmatch(cell)))
    unit = len(suffixes) == 1 and re.fullmatch("[a-z]{1,3}", next(iter(suffixes)))
    if suffixes and not unit and max(suffixes.values()) <= 8:
        return False
    # One common label such as "<1H OCEAN" proves nothing, so count different cells here.
    return 2 * sum(bool(_DRESSED.fullmatch(cell)) for cell in counts) > len(counts)


def choose_fields(
    source: Source, cells: Sequence[Counter[str]], wanted: Wanted, options: ReadOptions
) -> tuple[list[Field], list[str]]:
    """The features, then the target and the other roles; and notices of columns left out."""
    roles: dict[int, Role] = {source.find(wanted.target): "target"}
    if wanted.weights and roles.setdefault(source.find(wanted.weights), "weights") != "weights":
        raise ValueError(f"Column {wanted.target!r} cannot be both the target and the weights.")
    clusters = source.find_all(wanted.clusters)
    forced = source.find_all(options.categorical)
    excluded = set(source.find_all(wanted.exclude))
    named = source.find_all(wanted.columns or ())
    # Without its dot, a formula tells which columns it names itself.
    formula = wanted.formula([]) if wanted.formula else None
    own, coded = (
        (source.find_all(formula.inputs), source.find_all(formula.categories))
        if formula
        else ([], [])
    )

    def field(i: int, categorical: bool, role: Role = "feature") -> Field:
        # Among numbers NA is a gap, as R writes one. Among words it may be Namibia.
        words = i in forced and not all(map(PLAIN.fullmatch, cells[i]))
        numbers = i in coded and looks_numeric(cells[i])
        return Field(source.names[i], categorical, role, i in forced or numbers, words)

    last = []
    for i, role in roles.items():
        for flag, chosen in (("columns", named), ("exclude", excluded)):
            if i in chosen:
                name = source.names[i]
                raise ValueError(f"Column {name!r} is the {role}, so take it out of --{flag}.")
        asked = wanted.kind if role == "target" else "numbers"
        last.append(field(i, _holds_classes(source, i, cells[i], role, asked, i in forced), role))
    for i in source.find_all(formula.outputs if formula else ()):
        labels = _holds_classes(source, i, cells[i], "output", "anything", i in forced)
        last += [field(i, labels, "output")] * (i not in roles)
    last += [field(i, True, "cluster") for i in clusters]

    fields, left_out = [], defaultdict(list)
    rest = [] if formula and not formula.dotted else range(len(source.names))
    for i in dict.fromkeys([*(rest if wanted.columns is None else named), *own]):
        asked_for = i in named or i in own
        if i in roles or (not asked_for and i in clusters) or (i in excluded and i not in own):
            continue
        name, kind = source.names[i], _kind(source, i, cells[i])
        advice = " To use one as categories, name it in --categorical." * bool(cells[i])
        # A row of counts is many trials, so a label that only one row has can be a level.
        meant = i in own or (formula and len(formula.responses) > 1 and len(cells[i]) <= 8)
        if (i in forced or i in coded or (kind == "names" and meant)) and cells[i]:
            kind = "categories"
        elif not asked_for and (held := _not_a_feature(source, i, cells[i])):
            if cells[i]:
                left_out[f"{held}. To use one, name it in --columns."].append(name)
            continue
        if kind in ("numbers", "categories"):
            fields.append(field(i, kind == "categories"))
        elif not asked_for:
            left_out[f"{kind}.{advice}"].append(name)
        else:
            raise ValueError(f"{source.path}: column {name!r} holds {kind}.{advice}")
    if wanted.formula:  # a column that it takes away is not read, and its gaps drop no row
        used = source.find_all(wanted.formula([field.name for field in fields]).inputs)
        fields = [field for field in fields if source.find(field.name) in used]
    notices = [f"Left out {listing(names, 5)}, with {why}" for why, names in left_out.items()]
    if not fields:
        reason = f"{source.path} has no column left to predict {wanted.target!r} from."
        raise ValueError(" ".join([reason, *notices]) + source.other)
    return fields + last, notices


def _holds_classes(
    source: Source, i: int, counts: Counter[str], role: Role, asked: TargetKind, forced: bool
) -> bool:
    """Whether a column that is no feature is read as labels, which are never numbers first."""
    name, kind = source.names[i], _kind(source, i, counts)
    numbers = bool(counts) and all(map(PLAIN.fullmatch, counts))
    if asked in ("numbers", "counts") and (kind != "numbers" or forced):
        family = "binomial" if len(counts) == 2 else "multinomial"
        advice = f" To predict classes, pass --family {family}." * (role == "target")
        if forced:
            raise ValueError(
                f"Column {name!r} is the {role}, so take it out of --categorical.{advice}"
            )
        advice *= kind == "categories"
        example = f", such as {show(next(iter(counts)))}" if counts else ""
        raise ValueError(
            f"{source.path}: the {role} must be numbers, but column {name!r} holds "
            f"{'text' if kind in ('categories', 'names') else kind}{example}.{advice}"
        )
    if forced or asked in ("numbers", "counts", "anything"):
        return forced or kind != "numbers"
    if asked == "two classes":  # or else proportions
        return not (kind == "numbers" and len(counts) > 2)
    fractions = numbers and any(re.search(r"[.,]\d*[1-9]", cell) for cell in counts)
    if kind != "categories" and (not counts or _seldom_repeats(counts)) and numbers == fractions:
        raise ValueError(
            f"Column {name!r} holds {'amounts' if fractions else kind} rather than classes. If "
            f"they are classes, pass --categorical {name!r}."
        )
    return True


def count_cells(source: Source, options: ReadOptions) -> list[Counter[str]]:
    """For each column, how often each value occurs in the sample. Missing cells do not count."""
    missing = missing_spellings(options)

    def counted(cells: list[str | None]) -> Counter[str]:
        return Counter(cell for cell in map(tidy, filter(None, cells)) if cell not in missing)

    sizes = (500 if _has_fractions(column) else None for column in source.sample)
    columns = [counted(c[:n].to_pylist()) for c, n in zip(source.sample, sizes, strict=True)]
    # A column that is empty at the top may have values further down.
    empty = [i for i, counts in enumerate(columns) if not counts]
    for cells in source.batches(empty) if empty else ():
        for i in empty:
            if counted((text := as_text(cells[i])).unique().to_pylist()):
                columns[i] += counted(text.to_pylist())
        if not (empty := [i for i in empty if columns[i].total() < 500]):
            break
    return columns


def _has_fractions(cells: pa.Array) -> bool:
    """Whether all are plain numbers and some are not whole, so that a few tell the rest."""
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return bool(pc.any(pc.not_equal(numbers[:500], pc.floor(numbers[:500]))).as_py())


def _kind(source: Source, i: int, counts: Counter[str]) -> str:
    storage = source.storage[i]
    if not counts:
        return "no values"
    if storage != "text":
        return "numbers" if storage == "number" else storage
    total = counts.total()
    if 2 * sum(count for cell, count in counts.items() if _DATE.fullmatch(cell)) > total:
        return "dates"
    if looks_numeric(counts):
        return "numbers"
    return "names" if _seldom_repeats(counts) else "categories"


def _seldom_repeats(counts: Counter[str]) -> bool:
    """An indicator for a level that is seen once only fits that row exactly."""
    return len(counts) == counts.total() > 2 or len(counts) > max(8, counts.total() / 2)


def _identifies(name: str, counts: Counter[str]) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#", name)
    named = _IDENTIFIER.fullmatch(" ".join(words).lower())
    distinct = named and len(counts) == counts.total() > 2
    return bool(distinct) and all(re.fullmatch(r"\d+(\.0+)?", cell) for cell in counts)


def _not_a_feature(source: Source, i: int, counts: Counter[str]) -> str | None:
    """What a column holds, if it is used only on request."""
    name, days = source.names[i], r"([2-5]\d{4}|(19|20)\d\d[01]\d[0-3]\d)([.,]\d+)?"
    if i in source.unnamed:
        return "no name of its own"
    if held := source.reserved.get(name):
        return held
    answer = name.casefold() == "no" and "yes" in map(str.casefold, source.names)
    if _identifies(name, counts) and not answer:
        return "the name of an identifier, and whole numbers that are all different"
    # A spreadsheet's day counts, or dates like 20240131.
    dated = counts and re.search(r"(?<![a-zA-Z])(date|DATE)(?![a-z])|Date(?![a-z])", name)
    numbers = dated and all(re.fullmatch(days, cell) for cell in counts)
    return "dates written as numbers" if numbers else None
