"""The switch: a P4_16 program for v1model, and its compiled form."""
