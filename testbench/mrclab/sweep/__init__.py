"""A grid of settings and seeds, run on Dask (docs/sweep.md)."""
