"""Ordinary Linux processes on simulated hosts (docs/programs.md)."""
