"""A grid of settings and seeds, run here or on a Dask cluster (docs/sweep.md)."""
