import re

import pytest
from amaranth import Fragment

from mrc_rtl import boards, export
from mrc_rtl.config import PROFILES
from mrc_rtl.shell.ecp5.pll import Dividers
from mrc_rtl.shell.ecp5.rgmii import Rgmii
from mrclab.nic.synth.board import board_design
from tests.testbench.nic.synth.loopback import Loopback

EXPECTED = {
    "versa-ecp5": ("--um-45k --package CABGA381 --speed 8", 2, [], 0),
    "versa-ecp5-5g": ("--um5g-45k --package CABGA381 --speed 8", 2, [], 0),
    "ecpix5-85f": ("--um5g-85k --package CABGA554 --speed 8", 1, [80], 4),
}


def test_every_board_is_listed():
    assert set(EXPECTED) <= set(boards.names())
    assert all(boards.load(name).phys for name in boards.names())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_board_has_its_device_clocks_delays_and_straps(name, monkeypatch):
    # The shell's Verilog takes long to write, and has none of this.
    monkeypatch.setattr(export, "convert", lambda design, name: repr(Fragment.get(design, None)))
    device, phys, taps, straps = EXPECTED[name]
    design = board_design(boards.load(name), core=Loopback(PROFILES["fpga"].config))
    netlist = design.sources["top.il"]

    assert " ".join(design.device.options()) == device
    assert list(design.clocks) == ["core_clk", "tx_clk", "rx0_clk", "rx1_clk"][: 2 + phys]
    assert len(re.findall(r'FREQUENCY PORT "\w+rx_clk\w+" 125000000', design.pins)) == phys
    assert len(re.findall(r'LOCATE COMP "eth_rgmii', design.pins)) == 15 * phys
    assert len(re.findall(r"rx_data.*PULLMODE=UP", design.pins)) == straps
    delays = [int(each) for each in re.findall(r"DEL_VALUE (\d+)", netlist)]
    assert (len(delays), [each for each in delays if each]) == (11 * phys, taps)


@pytest.mark.parametrize("input_mhz", [25, 50, 100])
@pytest.mark.parametrize("output_mhz", [35, 37.5, 40, 50, 125])
def test_the_pll_is_exact_and_within_its_limits(input_mhz, output_mhz):
    dividers = Dividers.solve(input_mhz * 10**6, int(output_mhz * 10**6))
    detector = input_mhz / dividers.reference
    assert detector >= 10
    assert 400 <= detector * dividers.feedback <= 800
    assert detector * dividers.feedback / dividers.output == output_mhz


def test_what_the_device_cannot_make_is_refused():
    with pytest.raises(ValueError, match="exactly 40000001 Hz"):
        Dividers.solve(100_000_000, 40_000_001)
    with pytest.raises(ValueError, match="not 4"):
        Rgmii(tx_clock_delay_ns=4)
