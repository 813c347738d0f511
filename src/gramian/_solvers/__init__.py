"""Pure solvers: each turns moments or rows into coefficients and a status."""
