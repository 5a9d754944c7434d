from mrc_rtl.config import PROFILES
from mrclab.kernel import Kernel, Loss, NicModel

profile = PROFILES["100g"]
model = NicModel.build(profile.config)
with Kernel(seed=1, threads=2) as kernel:
    a, b = (kernel.add_host(model, clock_hz=profile.clock_hz) for _ in range(2))
    link = kernel.add_link(a, 0, b, 0, rate_bps=100 * 10**9, delay_ps=1_000_000)
    kernel.add_fault(Loss(0.01), [link.a_to_b], start_ps=0)
    outcome = kernel.run({a: a.device.read(0), b: b.device.read(0)})  # any coroutine for each host
