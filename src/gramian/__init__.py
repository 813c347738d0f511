"""Functional least squares and gradient descent on JAX."""
