"""The NIC as a design: its export, its synthesis, its lint, and users' plug-ins for it."""
