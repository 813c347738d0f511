"""Least squares by the normal equation, QR and refinement, and its inference."""
