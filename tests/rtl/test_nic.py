"""A stream's payload has no static type, so only elaboration finds a misspelt field or a bad slice."""

import re

import pytest
from amaranth.back import rtlil
from amaranth.hdl import Fragment

from mrc_rtl.nic import Nic
from tests.rtl.harness import small_config

CORNERS = {
    "three ports": {"width": 128, "ports": 3, "requests": 256, "mtu": 4096, "address_bits": 33},
    "a request in a beat": {"width": 256, "ports": 16, "evs": 256, "window": 4096},
    "a packet in few beats": {"width": 1024, "evs": 2, "tx_buffer": 1024, "rx_buffer": 1024},
    "the most": {"width": 2048, "qps": 1024, "window": 4096, "evs": 256, "explicit_evs": 0},
}


@pytest.mark.parametrize("corner", CORNERS)
def test_the_nic_elaborates(corner):
    config = small_config(**CORNERS[corner])
    nic = Nic(config)
    assert Fragment.get(nic, None).subfragments
    assert (len(nic.m_axis.tdata), len(nic.port_up)) == (config.width, config.ports)


def test_the_least_nic_becomes_a_netlist():
    """The conversion refuses combinational loops and signals with two drivers."""
    config = small_config(ports=1, evs=2, address_bits=16, tx_buffer=1024, rx_buffer=1024)
    netlist = rtlil.convert(Nic(config), emit_src=False)
    assert re.search(r"wire width 16 output \d+ +\\m_axi__awaddr\n", netlist)
