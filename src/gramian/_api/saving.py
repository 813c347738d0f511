"""Models on disk."""

import os
from typing import Any

import numpy as np

from gramian._io import pickles  # noqa: F401
from gramian._io.atomic import atomic
from gramian._io.saved import archive
from gramian._io.saved.codec import decode, encode
from gramian._io.saved.kinds import is_model


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one file, with its names, levels and polynomial basis.

    ``model`` is any fit, path, sweep, posterior or result of ``infer``; ``Params``; or moments or
    a QR factor. A run of descent keeps its optimiser's state, so it can be continued.

    The file is a zip of arrays and a JSON header, with no pickle. It appears whole or not at all:
    an interrupted call leaves an earlier file as it was.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gm.save(gm.ols([0, 1, 2, 3], [1, 3, 2, 6]), f"{folder}/line.gramian")
    ...     print(gm.load(f"{folder}/line.gramian").coef)
    [1.4]
    """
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


def load(path: str | os.PathLike[str]) -> Any:
    """What ``save`` wrote, with NumPy arrays of the saved dtypes. Nothing in the file is run.

    A file that is damaged, foreign or from a newer format raises ``ValueError``.
    """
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
