"""One driver for batch, stochastic and mini-batch descent, over many runs at once."""
