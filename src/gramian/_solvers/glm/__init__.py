"""Generalised linear models by Newton's method, each step a weighted least-squares fit.

Coefficients are (p, K), with K the number of classes of a multinomial and otherwise 1. The rows' y
is as ``passes.response`` reads it.
"""
