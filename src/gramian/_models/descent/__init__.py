"""Descent, for a linear model or for any other."""
