"""`mrclab bench`: size sweeps that print the columns of nccl-tests and of perftest.

Each size is a scenario of its own, so it starts on idle NICs and checks every byte like any other run.
"""
