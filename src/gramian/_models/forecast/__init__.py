"""Forecasts of descent."""
