"""The expected loss of descent on squared loss, from the spectrum and the noise of the data."""
