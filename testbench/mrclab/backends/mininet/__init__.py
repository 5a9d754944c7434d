"""Switches that are processes on the wall clock, in Mininet, programmed over P4Runtime (docs/mininet.md)."""
