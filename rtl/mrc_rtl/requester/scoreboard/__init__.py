"""Keeps track of every outstanding packet, and decides which are lost.

The scoreboard is one state machine. `scoreboard` takes an event and stores its result; the states between
are grouped by subject in `transmissions`, `acknowledgements` and `losses`, and share a `Desk`.
"""

from .scoreboard import Scoreboard

__all__ = ["Scoreboard"]
