"""Compiling on first use: the tools, and the cache that keeps what they made."""
