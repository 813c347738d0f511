"""The warning that a doubtful fit gives, which doubtful data give too."""

from gramian._data.warn import FitWarning, warn

__all__ = ["FitWarning", "warn"]
