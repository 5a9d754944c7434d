"""Bit layouts that the NIC shares with the wire and with host software. Each is defined once, here."""
