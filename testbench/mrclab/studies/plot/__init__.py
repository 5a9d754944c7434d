"""Figures for a paper: what a chart shows, and how matplotlib draws it (docs/sweep.md)."""
