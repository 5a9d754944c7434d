"""The sending half of the transport, from a doorbell to a completion (docs/requester.md)."""
