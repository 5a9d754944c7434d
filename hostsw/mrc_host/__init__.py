"""Host software for the MRC NIC: driver, verbs, controller and fabric manager."""
