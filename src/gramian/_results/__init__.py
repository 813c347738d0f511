"""The frozen pytrees that the public functions return, and how they print."""
