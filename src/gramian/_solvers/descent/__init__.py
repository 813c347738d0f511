"""One driver for batch, stochastic and mini-batch descent, over lanes of settings."""
