"""Congestion control (8): one window for each QP, across all its planes.

    Scoreboard -- signal --> Nscc -- allowance --> Gate -- wake --> Sender

To try another algorithm, replace `Nscc` by a block with the same ports.
"""
