"""Host software for the MRC NIC: driver, verbs and fabric manager."""
