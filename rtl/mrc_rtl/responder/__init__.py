"""The receiving half of the transport, from a request packet to host memory (docs/responder.md)."""
