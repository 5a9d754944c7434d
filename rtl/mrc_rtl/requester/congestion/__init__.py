"""Congestion control (8): one window for each peer context, across all its planes.

To try another algorithm, replace `Nscc` by a block with the same ports.
"""
