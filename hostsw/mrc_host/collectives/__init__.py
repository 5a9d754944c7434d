"""Collectives on NumPy arrays, built on the verbs alone (docs/collectives.md)."""

from mrc_host.collectives.algorithms import Algorithm, Collective
from mrc_host.collectives.channel import CollectiveError, Link, Pipeline
from mrc_host.collectives.communicator import Card, Communicator, Reducer
from mrc_host.collectives.work import AbstractWork, Work

__all__ = [
    "AbstractWork",
    "Algorithm",
    "Card",
    "Collective",
    "CollectiveError",
    "Communicator",
    "Link",
    "Pipeline",
    "Reducer",
    "Work",
]
