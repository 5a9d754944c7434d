"""A run, a comparison or a sweep, read back from its directory as tables (docs/sweep.md)."""
