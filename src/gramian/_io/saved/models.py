"""A model to a file, and back."""

import os

import numpy as np

from gramian._io.atomic import atomic
from gramian._io.saved import archive
from gramian._io.saved.codec import decode, encode
from gramian._io.saved.kinds import is_model


def write_model(model: object, path: str | os.PathLike[str]) -> None:
    if isinstance(model, str | os.PathLike):
        raise TypeError("save takes the model first and the path second: gm.save(model, path)")
    if not is_model(model):
        hint = ": pass its .fit" if is_model(getattr(model, "fit", None)) else ""
        raise TypeError(f"save takes a fit, gm.Params or moments, not {type(model).__name__}{hint}")
    arrays: dict[str, np.ndarray] = {}
    content = encode(model, arrays, "model")
    try:
        decode(content, arrays)
    except ValueError as error:
        raise ValueError(f"this model could not be loaded again: {error}") from None
    with atomic(path) as draft:
        archive.write(draft, content, arrays)


def read_model(path: str | os.PathLike[str]) -> object:
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            content, arrays = archive.read(file)
            if content is None and arrays:
                raise archive.Unreadable(
                    "it is the checkpoint of a call that has not finished: repeat that call"
                )
            model = decode(content, arrays)
            if not is_model(model):
                raise ValueError("it holds no model")
        except archive.Unreadable as error:
            raise ValueError(f"cannot load {name!r}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"cannot load {name!r}: it is inconsistent: {error}") from None
    return model
