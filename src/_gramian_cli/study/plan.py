"""Which runs of descent a study makes, from its flags."""

from collections.abc import Collection
from typing import NamedTuple, TypeVar

from _gramian_cli import limits
from _gramian_cli.arguments import SCHEDULES, OptimizerName, StudyArguments
from _gramian_cli.optimizers import OPTIMIZERS

Name = TypeVar("Name", bound=str)


class Plan(NamedTuple):
    optimizers: list[OptimizerName]
    #: 0 is the full batch, and None a mini-batch that suits the rows.
    batch_sizes: list[int | None]
    #: The usual ones, and whether a designed one runs beside them.
    schedules: list[str]
    design: bool
    epochs: int
    seed: int
    seeds: list[int]

    def sizes(self, rows: int) -> list[int]:
        """Those that differ on so many rows, by the updates that they take: fewest first."""
        sizes = [mini_batch_size(rows) if size is None else size for size in self.batch_sizes]
        return sorted({size * (size < rows) for size in sizes}, key=lambda size: -(size or rows))


def mini_batch_size(rows: int) -> int:
    return min(32, max(2, rows // 4))


def parse_plan(given: StudyArguments) -> Plan:
    optimizers = _names("--optimizer", given.optimizer, OPTIMIZERS)
    schedules = _names("--schedule", given.schedule, [*SCHEDULES, "designed"])
    if not (usual := [name for name in schedules if name != "designed"]):
        raise ValueError("--schedule designed runs beside a usual one: list that too, as cosine.")
    # With several responses, single rows do not step as one kernel, and would take minutes.
    sizes = [0, None] if given.family == "multinomial" else [0, None, 1]
    if given.batch_size is not None:
        sizes = list(map(_size, _items(given.batch_size)))
    trials = len(optimizers) * len(sizes)
    if trials > limits.MAX_STUDY_TRIALS:
        raise ValueError(
            f"A study takes at most {limits.MAX_STUDY_TRIALS} pairs of an optimizer and a batch "
            f"size, and these are {trials}. List fewer, or use gm.sweep."
        )
    if given.epochs * given.seeds * trials * len(schedules) > limits.MAX_STUDY_EPOCHS:
        raise ValueError(
            f"A study runs at most {limits.MAX_STUDY_EPOCHS:,} epochs at each rate, over all its "
            "seeds, optimizers, batch sizes and schedules. Lower --epochs or --seeds."
        )
    # Studies at two values of --seed share no run.
    seeds = [(given.seed * given.seeds + i) % 2**32 for i in range(given.seeds)]
    return Plan(optimizers, sizes, usual, usual != schedules, given.epochs, given.seed, seeds)


def _items(text: str) -> list[str]:
    return list(dict.fromkeys(item.strip().lower() for item in text.split(",")))


def _names(flag: str, text: str, known: Collection[Name]) -> list[Name]:
    for name in (names := _items(text)):
        if name not in known:
            raise ValueError(f"{flag} takes names from {', '.join(known)}; not {name!r:.40}.")
    return [option for name in names for option in known if option == name]


def _size(item: str) -> int:
    if item == "full":
        return 0
    if not (item.isdecimal() and len(item) < 19 and int(item)):
        raise ValueError(f"--batch-size takes whole numbers from 1, and full; not {item!r:.40}.")
    return int(item)
