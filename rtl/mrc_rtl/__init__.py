"""The MRC NIC, in Amaranth."""
