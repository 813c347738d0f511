"""Writing a file so that it is either whole or untouched."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty draft beside ``path``, which replaces it only if the block ends without an error.

    The draft's name ends as that of ``path`` does, for writers that go by the suffix. A link is
    written through, and an earlier file's permissions are kept.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "not an ordinary file"
        raise ValueError(f"cannot write {os.fspath(path)!r}: it is {kind}. Give a file's name")
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name[-50:]}")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        error.filename = os.fspath(path)  # the draft's name would mean nothing to the user
        raise
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())  # or a power cut could keep the rename and lose the bytes
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
