"""What the columns of a table's coded rows stand for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gramian._for_command import Batch, Column, Schema

#: An "output" is a further column that a formula's response or offset reads.
Role = Literal["feature", "target", "weights", "output", "cluster", "input"]


@dataclass(frozen=True)
class Layout:
    """The features of the ``schema``, and after them the columns ``beside``, the target first."""

    schema: Schema
    beside: tuple[Column, ...]
    roles: tuple[Role, ...]
    #: The labels for which the target's numbers stand.
    classes: tuple[str | float, ...] | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.schema.columns + self.beside

    def part(self, values: np.ndarray, role: Role) -> np.ndarray | None:
        if role not in self.roles:
            return None
        return values[:, len(self.schema.columns) + self.roles.index(role)].copy()

    def batch(self, values: np.ndarray) -> Batch:
        rest = (self.part(values, role) for role in ("target", "weights"))
        return values[:, : len(self.schema.columns)], *(p for p in rest if p is not None)
