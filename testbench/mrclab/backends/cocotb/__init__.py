"""One NIC runs under cocotb, and its peers and the switches in the kernel (docs/cocotb.md).

A simulator is a process of its own, and the whole experiment runs inside it. `launcher` is the outside,
`session` the inside, and `mailbox` what passes between them.
"""
