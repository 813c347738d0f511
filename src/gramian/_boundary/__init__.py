"""Where data come in: checks, precision, blocks, frames, streams and clusters."""
