"""Writes an Amaranth design as Verilog in which logic is evaluated only when its result is used.

Verilator evaluates every assignment in every cycle, and in any one cycle most of a NIC is waiting. This is the
same netlist with each expression moved under the conditions that read it, so every register and output has the
same value in every cycle. It knows nothing about the NIC.

    netlist.py    Amaranth's cells as a `Circuit` of word-wide expressions, built in a `Graph`
    placement.py  under which conditions each expression is evaluated
    procedure.py  those as nested `if` statements
    module.py     the Verilog module
"""
