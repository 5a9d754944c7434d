"""A fabric on paper, for `mrclab topo`. Nothing is built, so it may be far larger than one that can run."""
