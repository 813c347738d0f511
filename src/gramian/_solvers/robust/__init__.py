"""Quantile and Huber regression."""
