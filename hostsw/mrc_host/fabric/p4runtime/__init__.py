"""A P4Runtime 1.4 client for the fabric manager. It needs protobuf and gRPC, from the `mininet` extra."""

from mrc_host.fabric.p4runtime.client import Client, P4RuntimeError

__all__ = ["Client", "P4RuntimeError"]
