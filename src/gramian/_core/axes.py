"""The axes of a grid of settings, for sweeps, forecasts and the candidates of a selection."""

from collections.abc import Mapping
from typing import Any, TypeAlias, cast

import jax
import numpy as np
from jax.typing import ArrayLike

from gramian._core.record import Record, Values, static

#: The values along each axis: an array, or a tuple of texts.
Labelled: TypeAlias = dict[str, Any]


class Axes(Record):
    """Each axis has a name, and its ``values`` along the last dimension of an array.

    Values have further dimensions where they differ along earlier axes, as the rates of several
    optimisers may. A setting that is no number has places as its values, and texts in ``labels``.
    """

    names: tuple[str, ...] = static(default=())
    values: tuple[Values, ...] = ()
    labels: tuple[tuple[str, tuple[str, ...]], ...] = static(default=())

    @classmethod
    def of(cls, values: Mapping[str, Any], **labels: tuple[str, ...] | None) -> "Axes":
        given = tuple((name, texts) for name, texts in labels.items() if texts)
        return cls(names=tuple(values), values=tuple(values.values()), labels=given)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(values.shape[-1] for values in self.values)

    @property
    def by_name(self) -> dict[str, Values]:
        return dict(zip(self.names, self.values, strict=True))

    def spread(self, name: str) -> Values:
        """One axis's value at each place of the grid."""
        values, place = np.asarray(self.by_name[name]), self.names.index(name)
        shape = [*values.shape[:-1], *[1] * (place + 1 - values.ndim), -1]
        shape += [1] * (len(self.names) - place - 1)
        return cast(Values, np.broadcast_to(values.reshape(shape), self.shape))

    def texts(self, name: str) -> tuple[str, ...] | None:
        """Those for which the places of a setting stand, also where it is no axis."""
        return dict(self.labels).get(name)

    def with_values(self, values: Mapping[str, ArrayLike]) -> "Axes":
        """Other axes, with the same labels."""
        return self._replace(names=tuple(values), values=tuple(values.values()))

    def spelled(self, settings: Mapping[str, Values]) -> dict[str, Values]:
        """Each run's settings, the axes' first, with texts in place of places."""

        def shown(name: str) -> Values:
            texts = self.texts(name)
            return np.asarray(texts)[np.asarray(settings[name])] if texts else settings[name]

        return {name: shown(name) for name in (*self.names, *settings) if name in settings}

    def columns(self, settings: Mapping[str, Values]) -> dict[str, Values]:
        """The same for a table, in which an axis that is no setting has each run's place."""
        return dict(zip(self.names, np.indices(self.shape), strict=True)) | self.spelled(settings)

    def labelled(self) -> Labelled:
        """As users see them, with texts in place of places."""
        axes: Labelled = dict(self.by_name)
        for name, texts in self.labels:
            if (places := self.by_name.get(name)) is not None:
                traced = isinstance(places, jax.core.Tracer) or np.ndim(places) > 1
                axes[name] = texts if traced else tuple(texts[i] for i in np.asarray(places))
        return axes
