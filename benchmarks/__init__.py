"""Measures every figure that the docs publish. Run it with scripts/benchmark."""
