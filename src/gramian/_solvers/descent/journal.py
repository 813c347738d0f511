"""What the loops on the host tell of their progress, so that an interrupted call can go on."""

from gramian._solvers.descent.state import RunState, Snapshot

#: Where some runs stand, and the history of each stretch of periods that took them there.
Progress = tuple[RunState, list[Snapshot]]


class Journal:
    """This one keeps nothing. Runs are known by their first seed, within the present ``group``."""

    group, keeps = 0, False

    def recall(self, seed: int, first: RunState, blank: Snapshot) -> Progress:
        """How far these runs have come from ``first``. ``blank`` is like an entry of history."""
        return first, []

    def note(self, seed: int, states: RunState, history: list[Snapshot]) -> None:
        """After each stretch."""

    def stretch(self, most: int) -> int:
        """How many periods, of the ``most`` that a kernel takes, to run before the next note."""
        return most
