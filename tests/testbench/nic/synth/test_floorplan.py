from amaranth import Fragment
from amaranth.hdl import MemoryInstance

from mrc_rtl import boards
from mrc_rtl.boards.board import Floorplan
from mrc_rtl.config import PROFILES
from mrc_rtl.shell.shell import Shell
from mrclab.nic.synth import floorplan


def test_rams_take_their_sites_in_order_and_the_rest_stay_free():
    names = ["a.ram.0.10", "a.ram.0.2", "a.ram.0.11", "b_.ram.0.0", "bb.ram.0.0"]
    cells = {f"shell.{name}": {"type": "DP16KD", "attributes": {}} for name in names}
    cells["shell.b.gate"] = {"type": "LUT4", "attributes": {}}
    floorplan.fix({"cells": cells}, Floorplan([4, 6, 8, 10, 13, 15], {34: {"a": 2, "b": 4}}))
    places = [cell["attributes"].get("BEL") for cell in cells.values()]
    assert places == ["X10/Y34/EBR3", "X8/Y34/EBR2", None, "X13/Y34/EBR0", None, None]


def test_the_versas_floorplan_names_modules_that_have_memories():
    def memories(fragment, path):
        for child, name, _ in fragment.subfragments:
            if isinstance(child, MemoryInstance):
                yield f"{path}{name}."
            yield from memories(child, f"{path}{name}.")

    profile = PROFILES["fpga"]
    found = list(memories(Fragment.get(Shell(profile.config, profile.clock_hz, phys=2), None), ""))
    for starts in boards.load("versa-ecp5").floorplan.rows.values():
        assert list(starts.values()) == sorted(starts.values())
        assert [path for path in starts if not any(each.startswith(f"{path}.") for each in found)] == []
