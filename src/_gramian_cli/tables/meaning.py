"""What each column means: numbers, categories, or something to leave out."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from _gramian_cli.tables.options import ReadOptions
from _gramian_cli.tables.source import Source, as_text, tidy
from _gramian_cli.tables.spelling import PLAIN, missing_spellings
from gramian._for_command import listing, show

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


class Field(NamedTuple):
    name: str
    categorical: bool = False
    role: str = "feature"  # or "target", "weights", or the "input" of a fitted model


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
    source: Source,
    cells: Sequence[Counter[str]],
    target: str,
    weights: str | None,
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    options: ReadOptions,
    labels: bool,
) -> tuple[list[Field], list[str]]:
    """The features, then the target, then the weights; and notices of columns left out."""
    roles = {source.find(target): "target"}
    if weights is not None and roles.setdefault(source.find(weights), "weights") != "weights":
        raise ValueError(f"Column {target!r} cannot be both the target and the weights.")
    forced = source.find_all(options.categorical)
    excluded = set(source.find_all(exclude))
    named = source.find_all(columns or ())
    last = []
    for i, role in roles.items():
        name, kind = source.names[i], _kind(source, i, cells[i])
        last.append(Field(name, kind != "numbers", role))
        for flag, chosen in (("columns", named), ("categorical", forced), ("exclude", excluded)):
            if i in chosen:
                raise ValueError(f"Column {name!r} is the {role}, so take it out of --{flag}.")
        if kind != "numbers" and not (labels and role == "target" and kind == "categories"):
            example = f", such as {show(next(iter(cells[i])))}" if cells[i] else ""
            raise ValueError(
                f"{source.path}: the {role} must be numbers, but column {name!r} holds "
                f"{'text' if kind in ('categories', 'names') else kind}{example}."
            )

    fields, left_out = [], defaultdict(list)
    for i in range(len(source.names)) if columns is None else named:
        if i in roles or i in excluded:
            continue
        name, kind = source.names[i], _kind(source, i, cells[i])
        advice = " To use one as categories, name it in --categorical." * bool(cells[i])
        if i in forced and cells[i]:
            kind = "categories"
        elif columns is None and (held := _not_a_feature(source, i, cells[i])):
            if cells[i]:
                left_out[f"{held}. To use one, name it in --columns."].append(name)
            continue
        if kind in ("numbers", "categories"):
            fields.append(Field(name, kind == "categories"))
        elif columns is None:
            left_out[f"{kind}.{advice}"].append(name)
        else:
            raise ValueError(f"{source.path}: column {name!r} holds {kind}.{advice}")
    notices = [f"Left out {listing(names, 5)}, with {why}" for why, names in left_out.items()]
    if not fields:
        reason = f"{source.path} has no column left to predict {target!r} from."
        raise ValueError(" ".join([reason, *notices]))
    return fields + last, notices


def count_cells(source: Source, options: ReadOptions) -> list[Counter[str]]:
    """For each column, how often each value occurs in the sample. Missing cells do not count."""
    missing = missing_spellings(options)

    def counted(cells: list[str | None]) -> Counter[str]:
        return Counter(cell for cell in map(tidy, filter(None, cells)) if cell not in missing)

    sizes = (None if storage == "text" else 500 for storage in source.storage)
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
    # An indicator for a level that is seen once only fits that row exactly.
    if len(counts) == total > 2 or len(counts) > max(8, total / 2):
        return "names"
    return "categories"


def _not_a_feature(source: Source, i: int, counts: Counter[str]) -> str | None:
    """What a column holds, if it is used only on request."""
    name, days = source.names[i], r"([2-5]\d{4}|(19|20)\d\d[01]\d[0-3]\d)([.,]\d+)?"
    if i in source.unnamed:
        return "no name of its own"
    if held := source.reserved.get(name):
        return f"the same partition, {held}, in every file" if "=" in held else held
    # A spreadsheet's day counts, or dates like 20240131.
    dated = counts and re.search(r"(?<![a-zA-Z])(date|DATE)(?![a-z])|Date(?![a-z])", name)
    numbers = dated and all(re.fullmatch(days, cell) for cell in counts)
    return "dates written as numbers" if numbers else None
