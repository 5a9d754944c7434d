"""A lossy transfer between two cores in the cells that nextpnr is given, beside the same on the RTL."""

import hashlib
from collections.abc import Iterator

from benchmarks import ecp5_cells
from benchmarks.figure import Figure, run
from benchmarks.size import fpga_core
from mrc_rtl import export
from mrclab import scenario
from mrclab.experiment.engine import Engine
from mrclab.experiment.experiment import run_on
from mrclab.kernel import NicModel
from mrclab.nic.synth import flow
from mrclab.nic.synth.tools import Tools
from mrclab.progress import Silent

TRANSFER = {
    "fabric": {"planes": 2, "leaves": 2, "spines": 4, "hosts_per_leaf": 1, "link_rate": "1Gbps"},
    "nic": {"profile": "fpga"},
    "traffic": [
        {"from": "h0", "to": "h1", "size": 300_001, "source_offset": 3, "destination_offset": 5},
        {"from": "h1", "to": "h0", "size": 20_000, "count": 5},
    ],
    "faults": [
        {"plane": 0, "kind": "loss", "probability": "1%"},
        {"kind": "trim", "probability": "2%"},
        {"kind": "mark", "probability": "10%"},
        {"link": ["p1.leaf0", "p1.spine1"], "kind": "down", "at": "200us", "until": "900us"},
    ],
}


def measure() -> Iterator[Figure]:
    core = fpga_core()
    netlist = flow.compacted(core, flow.synthesize(Tools.find(), core))
    gates = ecp5_cells.verilog(export.TOP, netlist["modules"][export.TOP])
    described = scenario.parse(TRANSFER)
    model = NicModel.from_verilog(
        described.nic_config, hashlib.sha256(gates.encode()).hexdigest(), lambda: gates
    )
    after = run_on(Engine(described, 1, model=model), Silent())
    before, totals = run(TRANSFER), after.totals

    yield Figure("every byte verified", "yes" if after.ok else "no", "yes", after.ok)
    probes = sum(counters.get("probes_sent", 0) for counters in after.nics.values())
    counts = f"{totals.lost} lost, {totals.trimmed} trimmed, {totals.ecn_marked} marked"
    yield Figure("  with", f"{counts}, {totals.retransmits} resent, {probes} probes")
    same = (after.flows, after.nics) == (before.flows, before.nics)
    yield Figure("every time and counter as on the RTL", "yes" if same else "no", "yes", same)
