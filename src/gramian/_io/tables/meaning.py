"""What each column means: numbers, categories, or something to leave out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gramian._data.encoding import show
from gramian._io.tables.options import ReadOptions
from gramian._io.tables.source import Source, connect, literal, tidy
from gramian._io.tables.spelling import missing_spellings, trimmed

Sample = Sequence[Sequence[str | None]]

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d)|(19|20)\d\d[-/][01]\d"
    rf"|(\w+,? )?(\d\d?\.?[- ]{_MONTH}|{_MONTH}[- ]\d\d?),?[- ]\d{{2,4}}|{_MONTH}[- ]\d{{4}})"
    r"([T ,]+\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"[-+−]?[.,]?\d[\d.,'’\s]*([eEdD][-+]?\d+)?|[-+]?(?i:inf|infinity)")
# Generous on purpose: "$1,200", "(3.5)" and "12 kg" must end in a message, never as levels.
# "2nd" and "4-door" are labels.
_DRESSED = re.compile(
    r"[-+−(<>≤≥~='\"$€£¥₹\s]*((USD|EUR|GBP|CHF|R\$|US\$) ?-?)?[.,]?\d[\d.,'’\s]*"
    r"([eEdD][-+]?\d+)?(?!(st|nd|rd|th)\b|-\w)([^\d.,]\D{0,11}|[a-zA-Z/ ]{1,8}[23])?"
)


@dataclass(frozen=True)
class Field:
    """A column to read."""

    name: str
    categorical: bool = False
    role: str = "feature"  # or "target", "weights", or the "input" of a fitted model


def take_sample(source: Source) -> Sample:
    return source.cells(min(10_000, max(500, 200_000 // len(source.names))))


def looks_numeric(counts: Mapping[str, int]) -> bool:
    """Whether a column with these cells is one of numbers, however badly some are written."""
    plain = [count for cell, count in counts.items() if _PLAIN.fullmatch(cell)]
    if 2 * len(plain) >= len(counts) or 2 * sum(plain) >= sum(counts.values()):
        return True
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
) -> tuple[list[Field], list[str]]:
    """The features, then the target, then the weights; and a notice for each column left out."""
    roles = {source.find(target): "target"}
    if weights is not None and roles.setdefault(source.find(weights), "weights") != "weights":
        raise ValueError(f"Column {target!r} cannot be both the target and the weights.")
    forced = source.find_all(options.categorical)
    excluded = set(source.find_all(exclude))
    named = source.find_all(columns or ())
    for i, role in roles.items():
        name = source.names[i]
        for flag, chosen in (("columns", named), ("categorical", forced), ("exclude", excluded)):
            if i in chosen:
                raise ValueError(f"Column {name!r} is the {role}, so take it out of --{flag}.")
        if (kind := _kind(source, i, cells[i])) != "numbers":
            example = f", such as {show(next(iter(cells[i])))}" if cells[i] else ""
            raise ValueError(
                f"{source.path}: the {role} must be numbers, but column {name!r} holds "
                f"{'text' if kind in ('categories', 'names') else kind}{example}."
            )

    fields, notices = [], []
    for i in range(len(source.names)) if columns is None else named:
        if i in roles or i in excluded:
            continue
        name, kind = source.names[i], _kind(source, i, cells[i])
        if i in forced and cells[i]:
            kind = "categories"
        elif i in source.unnamed and columns is None:
            if cells[i]:
                notices.append(f"Left out column {i + 1}, which has no name of its own.")
            continue
        dates = kind == "numbers" and _dates_as_numbers(name, cells[i])
        if columns is None and i not in forced and (dates or name in source.index):
            held = "dates written as numbers" if dates else "the index of a pandas frame"
            notices.append(
                f"Left out column {name!r}, which holds {held}. To use it, name it in --columns."
            )
            continue
        if kind in ("numbers", "categories"):
            fields.append(Field(name, kind == "categories"))
            continue
        advice = f" To use it as categories, pass --categorical {name!r}." if cells[i] else ""
        if columns is not None:
            raise ValueError(f"{source.path}: column {name!r} holds {kind}.{advice}")
        notices.append(f"Left out column {name!r}, which holds {kind}.{advice}")
    if not fields:
        reason = f"{source.path} has no column left to predict {target!r} from."
        raise ValueError(" ".join([reason, *notices[:5]]))
    return fields + [Field(source.names[i], role=role) for i, role in roles.items()], notices


def count_cells(source: Source, sample: Sample, options: ReadOptions) -> list[Counter[str]]:
    """For each column, how often each value occurs in the sample. Missing cells do not count."""
    missing = missing_spellings(options)
    columns = [Counter(tidy(row[i] or "") for row in sample) for i in range(len(source.names))]
    for counts in columns:
        for spelling in missing:
            del counts[spelling]
    # A column that is empty at the top may have values further down.
    empty = [i for i, counts in enumerate(columns) if not counts]
    if empty and source.cells(1, skip=len(sample)):
        known = f"[{', '.join(map(literal, missing))}]"
        select = ", ".join(
            f"min_by(c{i}::VARCHAR, random(), 500) "
            f"FILTER (NOT list_contains({known}, {trimmed(f'c{i}::VARCHAR')}))"
            for i in empty
        )
        with connect(source.path, source.memory) as database:
            database.execute("SELECT setseed(0)")
            [found] = database.execute(f"SELECT {select} FROM ({source.query})").fetchall()
        for i, values in zip(empty, found, strict=True):
            columns[i].update(map(tidy, values or ()))
    return columns


def _kind(source: Source, i: int, counts: Counter[str]) -> str:
    storage = source.storage[i]
    if not counts:
        return "no values"
    if storage != "text":
        return {"number": "numbers", "date": "dates", "other": "nested or binary values"}[storage]
    total = counts.total()
    if 2 * sum(count for cell, count in counts.items() if _DATE.fullmatch(cell)) > total:
        return "dates"
    if looks_numeric(counts):
        return "numbers"
    # An indicator for a level that is seen once only fits that row exactly.
    if len(counts) == total > 2 or len(counts) > max(8, total / 2):
        return "names"
    return "categories"


def _dates_as_numbers(name: str, counts: Counter[str]) -> bool:
    """Whether a column called a date holds a spreadsheet's day counts, or dates like 20240131."""
    spelled = r"([2-5]\d{4}|(19|20)\d\d[01]\d[0-3]\d)([.,]\d+)?"
    return bool(re.search(r"(?<![a-zA-Z])(date|DATE)(?![a-z])|Date(?![a-z])", name)) and all(
        re.fullmatch(spelled, cell) for cell in counts
    )
