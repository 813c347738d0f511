"""Choosing among models on held-out rows."""
