"""The Gaussian posterior, and the scales of greatest evidence."""
