"""Where rows come from: arrays, frames, streams, Dask and summaries, each as ``Rows``."""
