"""Between packets and Ethernet frames, in both directions."""
