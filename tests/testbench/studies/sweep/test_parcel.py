"""What a point takes to a worker."""

import shutil
from pathlib import Path

from mrclab import scenario
from mrclab.studies.sweep.parcel import Packer

EXAMPLE = Path(__file__).parents[4] / "examples/plugins/bursts.py"


def test_the_plug_in_of_some_hosts_travels_with_a_point(tmp_path):
    file = Path(shutil.copy(EXAMPLE, tmp_path))
    described = scenario.parse(
        {
            "fabric": {"planes": 1, "leaves": 2, "spines": 2, "hosts_per_leaf": 1},
            "hosts": {"h1": {"nic": {"selector": f"{file}:Bursts"}}},
            "traffic": [{"from": "h0", "to": "h1", "size": 1}],
        }
    )
    parcel = Packer().pack(described)
    file.unlink()
    hardware = parcel.unpack(tmp_path / "worker").hardware
    assert hardware[0].nic.selector is None
    assert hardware[1].nic.selector.file.read_bytes() == EXAMPLE.read_bytes()
