"""``checkpoint=``: a saved file that holds how far each run has come, and at the end the result."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import jax
import numpy as np

from gramian._core import limits
from gramian._core.frozen import Frozen, PyTree, is_key, plain
from gramian._data.messages import listing
from gramian._io.atomic import atomic
from gramian._io.saved import archive
from gramian._io.saved.codec import encode
from gramian._results.descent import Descent
from gramian._solvers.descent.journal import Journal, Progress
from gramian._solvers.descent.parts import children, is_graph
from gramian._solvers.descent.state import RunState, Snapshot

_CALL, _RUNS = "call/", "runs/"


class CheckpointFile(Journal):
    keeps = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.arrays = Path(path), dict[str, np.ndarray]()
        self.unsaved: dict[str, Progress] = {}
        #: Whether the file is this call's, and lacks something.
        self.behind = False
        self.periods, self.noted, self.due = 1, time.monotonic(), 0.0

    def begin(self, call: Mapping[str, bytes]) -> None:
        """Take up the file, if it has these digests of the call's data and settings."""
        runs = self._runs_of(call) if self.path.exists() and self.path.stat().st_size else {}
        self.arrays = runs | {_CALL + name: np.frombuffer(call[name], np.uint8) for name in call}
        self.behind = True

    def _runs_of(self, call: Mapping[str, bytes]) -> dict[str, np.ndarray]:
        try:
            with self.path.open("rb") as file:
                content, stored = archive.read(file)
            if not any(name.startswith(_CALL) for name in stored):
                raise archive.Unreadable("it is a saved model, which init=gm.load(...) continues")
            runs = {name: array for name, array in stored.items() if name.startswith(_RUNS)}
            differing = [n for n in call if bytes(stored.get(_CALL + n, b"")) != call[n]]
            # A call that failed before its first step may have been put right since.
            if differing and (runs or content):
                raise archive.Unreadable(f"it is from a call that differs in {listing(differing)}")
        except archive.Unreadable as error:
            raise ValueError(
                f"cannot resume from {str(self.path)!r}: {error}. To start afresh, delete it or "
                "give another checkpoint"
            ) from None
        return runs

    def recall(self, seed: int, first: RunState, blank: Snapshot) -> Progress:
        self.periods, self.noted = 1, time.monotonic()
        place = f"{_RUNS}{self.group}/{seed}"
        if f"{place}/0" not in self.arrays:
            return first, []
        leaves, structure = jax.tree.flatten((first, blank))
        stored = (_like(leaf, self.arrays[f"{place}/{i}"]) for i, leaf in enumerate(leaves))
        states, history = jax.tree.unflatten(structure, stored)
        return states, [history]

    def note(self, seed: int, states: RunState, history: list[Snapshot]) -> None:
        self.unsaved[f"{_RUNS}{self.group}/{seed}"] = states, list(history)
        self.behind, now = True, time.monotonic()
        # A kernel can be neither saved nor interrupted, so it should end within an interval.
        each = (now - self.noted) / len(history[-1].objective)
        self.periods = int(limits.CHECKPOINT_SECONDS / max(each, 1e-6)) or 1
        if now >= self.due:
            self.save()
            spent = time.monotonic() - now
            self.due = now + max(limits.CHECKPOINT_SECONDS, spent / limits.CHECKPOINT_SHARE)
        self.noted = time.monotonic()

    def stretch(self, most: int) -> int:
        return min(self.periods, most)

    def save(self, result: Descent | None = None) -> None:
        for place, (states, history) in self.unsaved.items():
            whole = jax.tree.map(lambda *parts: np.concatenate(parts), *history)
            leaves = map(_storable, jax.tree.leaves((states, whole)))
            self.arrays |= {f"{place}/{i}": leaf for i, leaf in enumerate(leaves)}
        arrays = dict(self.arrays)
        content = None if result is None else encode(_without_classes(result), arrays, "model")
        with atomic(self.path) as draft:
            archive.write(draft, content, arrays)
        self.unsaved, self.behind = {}, False


@contextlib.contextmanager
def checkpointing(path: str | os.PathLike[str] | None) -> Iterator[CheckpointFile | None]:
    """It is saved if Ctrl-C or an error ends the block."""
    if not isinstance(path, str | os.PathLike | None):
        raise TypeError(f"checkpoint must be the path of a file, not {path!r:.40}")
    file = None if path is None else CheckpointFile(path)
    try:
        yield file
    finally:
        if file and file.behind:
            file.save()


def _storable(leaf: PyTree) -> np.ndarray:
    """A file has no type for bfloat16 and its kin, all of whose values float32 holds."""
    array = np.asarray(plain(leaf))
    return array if array.dtype.kind in "biuf" else array.astype(np.float32)


def _like(leaf: PyTree, stored: np.ndarray) -> PyTree:
    if is_key(leaf):
        return jax.random.wrap_key_data(jax.device_put(stored), impl=jax.random.key_impl(leaf))
    return stored if np.asarray(leaf).dtype.kind in "biuf" else stored.astype(leaf.dtype)


def _without_classes(result: Descent) -> Descent:
    """With a user's modules as dicts of their arrays."""

    def bare(node: PyTree) -> PyTree:
        node = node["state"] if is_graph(node) else node
        if (inner := children(node)) is None:
            kept = isinstance(node, str | int | float)
            return _storable(node) if hasattr(node, "dtype") else node if kept else None
        if type(node) in (list, tuple):
            return type(node)(map(bare, node))
        return {key: bare(child) for key, child in inner.items()}

    if result.coef is not None:
        return result
    return result._replace(
        _own_params=bare(result._own_params),
        _own_path=bare(result._own_path),
        _fixed=result._fixed and Frozen(bare(result._fixed.value)),
        _checkpoint=jax.tree.map(_storable, result._checkpoint),
    )
