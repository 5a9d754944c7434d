"""`mrclab soak`: random scenarios that the NIC must survive (docs/soak.md)."""
