"""The NIC under cocotb: its simulator, models on its buses, and a device for the driver (docs/cocotb.md)."""
