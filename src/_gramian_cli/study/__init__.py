"""``gramian study``."""
