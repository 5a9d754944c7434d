"""The NIC for other people's flows: its Verilog, a C header and a page for the registers."""
