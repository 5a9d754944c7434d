"""The lazy form of each profile, which the lab runs, beside the plain form that is synthesized."""

import time
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figure import Figure
from mrc_rtl.config import PROFILES
from mrclab import scenario
from mrclab.build.design import NicDesign
from mrclab.experiment.engine import Engine
from mrclab.experiment.experiment import run_on
from mrclab.kernel import NicModel
from mrclab.progress import Silent

FAULTS = [
    {"plane": 0, "kind": "loss", "probability": "1%"},
    {"kind": "trim", "probability": "2%"},
    {"kind": "mark", "probability": "10%"},
    {"link": ["p1.leaf0", "p1.spine1"], "kind": "down", "at": "20us", "until": "200us"},
]


def measure() -> Iterator[Figure]:
    for name, profile in PROFILES.items():
        fabric = {"planes": 2, "leaves": 2, "spines": 4, "hosts_per_leaf": 2}
        size = 10_001 * profile.config.beat_bytes
        described = scenario.parse(
            {
                "fabric": fabric | {"link_rate": f"{profile.rate_bps // 2}bps"},
                "nic": {"profile": name},
                "traffic": [{"pattern": "all_to_all", "size": size, "source_offset": 3, "count": 2}],
                "faults": FAULTS,
            }
        )
        design = NicDesign(described.nic_config)
        outcomes, seconds = [], []
        for model in (
            NicModel.from_verilog(design.config, design.digest, design.verilog),
            NicModel.build(design),
        ):
            with TemporaryDirectory() as directory:
                began = time.process_time()
                results = run_on(Engine(described, 1, model=model), Silent(), Path(directory))
                seconds.append(time.process_time() - began)
                captures = [sha256(file.read_bytes()).digest() for file in sorted(Path(directory).iterdir())]
            outcomes.append((results.flows, results.nics, captures))
        same = results.ok and len(captures) == 4 and outcomes[0] == outcomes[1]
        what = f"{name}, {seconds[0] / seconds[1]:.1f} x as fast, with {results.totals.retransmits} resends"
        yield Figure(f"{what}: the same times, counters and captures", "yes" if same else "no", "yes", same)
