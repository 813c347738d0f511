"""Pickles, which name a result and its fields as a saved file does, so that classes can move.

Those of version 0.1 name modules, classes and attributes instead.
"""

import copyreg
import importlib
import importlib.util
import sys
import types
from collections.abc import Callable, Mapping

from gramian._core.model import Params
from gramian._core.status import Status
from gramian._io.saved.archive import Unreadable
from gramian._io.saved.kinds import KIND_OF, build, fields_of
from gramian._io.saved.upgrade import Fields

#: The names in pickles of version 0.1 that no longer stand for the class. Each has the stored name
#: of its kind, or for an estimator its name in ``gramian.sklearn``.
MOVED = {
    "gramian._results.inference.Band": "band",
    "gramian._solvers.bayes.Prior": "prior",
    "gramian._solvers.bayes.posterior.Prior": "prior",
    "gramian._solvers.observed.Observed": "observed",
    "gramian.sklearn._validated.RidgeCV": "RidgeCV",
}


def restore(kind: str, fields: Fields) -> object:
    """Pickles name this function, so it can never move."""
    try:
        return build(kind, fields)
    except Unreadable as error:
        raise ValueError(f"cannot load this pickle: {error}") from None


def status(name: str) -> Status:
    """Nor can this one."""
    return Status[name]


def keep_moved_names(classes: Mapping[str, object]) -> None:
    """Let pickles find these classes, which go by the names on the right of ``MOVED``."""
    for old, new in MOVED.items():
        if new in classes:
            path, _, name = old.rpartition(".")
            if path not in sys.modules and not importlib.util.find_spec(path):
                sys.modules[path] = types.ModuleType(path)
            setattr(importlib.import_module(path), name, classes[new])


def _reduce(value: object) -> tuple[Callable[..., object], tuple[str, Fields]]:
    return restore, (KIND_OF[type(value)], fields_of(value))


def _set_attributes(blank: object, state: Fields) -> None:
    """Fill an object of an earlier pickle. It is made already, so it must become its upgrade."""
    if type(blank) in _PICKLED_AS:
        built = restore(_PICKLED_AS[type(blank)], _stored(state))
        object.__setattr__(blank, "__class__", type(built))
        state = vars(built)
    vars(blank).update(state)


def _stored(state: Fields) -> Fields:
    """The attributes of version 0.1 by their stored names."""
    fields = {}
    for name, value in state.items():
        # Pickle never fills an object that had no attributes, such as most families.
        if type(value) in _PICKLED_AS and not vars(value):
            value = restore(_PICKLED_AS[type(value)], {})
        if name != "names":  # which a formula cached
            fields[name.replace("_linear_path", "path").lstrip("_")] = value
    return fields


_BLANKS = {kind: type(kind, (), {}) for old, kind in MOVED.items() if ".sklearn." not in old}
_PICKLED_AS = KIND_OF | {blank: kind for kind, blank in _BLANKS.items()}
del _PICKLED_AS[Params]  # a tuple has no attributes to set

copyreg.pickle(Status, lambda member: (status, (member.name,)))
for _cls in KIND_OF:
    copyreg.pickle(_cls, _reduce)
for _cls in _PICKLED_AS:
    _cls.__setstate__ = _set_attributes  # type: ignore[attr-defined]
keep_moved_names(_BLANKS)
