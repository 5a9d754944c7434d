"""Keeps track of every outstanding packet, and decides which are lost (docs/scoreboard.md)."""

from .scoreboard import Scoreboard

__all__ = ["Scoreboard"]
