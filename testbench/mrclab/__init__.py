"""The lab: runs NICs, switches and host software together as a fabric."""
