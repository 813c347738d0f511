"""The public functions: each crosses the boundary, calls a solver and builds a result."""
