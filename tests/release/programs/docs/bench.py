# my_bench.py
@cocotb.test()
async def answers(dut):
    profile = PROFILES["fpga"]
    harness = NicHarness(dut, profile.config, profile.clock_hz, StoredMemory(), stalls=0.3)
    await harness.start()
    device = CocotbDevice(harness)  # for the driver and the verbs
    ...


# anywhere else
run_cocotb(simulator(PROFILES["fpga"].config), "my_bench", directory=Path("runs/bench"), seed=7)
