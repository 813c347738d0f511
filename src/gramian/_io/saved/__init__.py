"""The file format of ``gm.save``, which docs/saving.md specifies."""
