"""The NIC for other people's flows: its SystemVerilog and constraints, a C header and a page of registers."""
