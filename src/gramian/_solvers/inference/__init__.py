"""Standard errors and tests, for any model that gives the scores of its rows."""
