"""Tables and saved results on disk."""
