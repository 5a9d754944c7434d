"""Keeps track of every outstanding packet, and decides which are lost.

The scoreboard is one state machine. `scoreboard` takes an event and stores its result; the states between
are grouped by subject in `transmissions`, `acknowledgements` and `losses`, and share a `Desk`.
Every event goes IDLE, CONTEXT, LOAD, then as below, and ends in STORE:

    departure    DEPARTURE
    ask          RESEND, then TAKE, TAKEN or REMIND; for RoCE, GO_BACK and AGAIN
    ACK          CUMULATIVE
    SACK         CUMULATIVE, TRIGGER, BITMAP, then for each hole SEEK, HOLE, JUDGE, LATE, LOSE, LOST
    probe reply  PROBED, then as a SACK
    NACK         NACK, NACKED, LOSE, LOST
    expiry       TIMEOUT, LOSE, LOST
"""

from .scoreboard import Scoreboard

__all__ = ["Scoreboard"]
