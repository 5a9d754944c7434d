"""The AXI4 master: byte ranges of host memory in, bursts out."""
