"""Formulas. Each adds the columns of its terms to a frame, which is then encoded as any other."""
