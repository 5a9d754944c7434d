"""Endpoint operations (7.3): EV probes and port status updates, which belong to no connection."""
