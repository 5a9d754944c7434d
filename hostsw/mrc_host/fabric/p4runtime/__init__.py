"""P4Runtime 1.4: a client for the fabric manager, and a small server for a switch that has none.

This is the only code that imports protobuf or gRPC, which the `mininet` extra installs.
"""

from mrc_host.fabric.p4runtime.client import Client, P4RuntimeError
from mrc_host.fabric.p4runtime.server import Pipeline, serve

__all__ = ["Client", "P4RuntimeError", "Pipeline", "serve"]
