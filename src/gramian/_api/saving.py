"""Models on disk."""

import os
from typing import Any

from gramian._io import pickles  # noqa: F401
from gramian._io.saved.models import read_model, write_model


def save(model: object, path: str | os.PathLike[str]) -> None:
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
    write_model(model, path)


def load(path: str | os.PathLike[str]) -> Any:
    """What ``save`` wrote, with NumPy arrays of the saved dtypes. Nothing in the file is run.

    A file that is damaged, foreign or from a newer format raises ``ValueError``.
    """
    return read_model(path)
