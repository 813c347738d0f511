"""Ridge by a spectrum, and the lasso and elastic net by proximal and Newton steps."""
