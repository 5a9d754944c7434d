import pytest

from mrc_rtl.config import PROFILES, NicConfig
from mrc_rtl.dma.bursts import outstanding_bursts


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("width", 32),
        ("width", 96),
        ("width", 4096),
        ("qps", 1),
        ("qps", 48),
        ("window", 64),
        ("window", 8192),
        ("evs", 512),
        ("mtu", 1500),
        ("mtu", 16384),
        ("immediates", 1),
        ("explicit_evs", 3),
        ("requests", 0),
        ("requests", 8192),
        ("regions", -2),
        ("cqs", 512),
        ("tx_buffer", 4096),
        ("rx_buffer", 4096),
        ("ports", 0),
        ("ports", 17),
        ("address_bits", 15),
        ("address_bits", 65),
    ],
)
def test_a_bad_parameter_is_named_with_its_value(name, value):
    with pytest.raises(ValueError, match=rf"^{name} must be .*, not {value}$"):
        NicConfig(**{"width": 64, name: value})


def test_every_port_needs_an_ev():
    assert NicConfig(width=64, ports=2, evs=2).ports == 2
    with pytest.raises(ValueError, match="ports must be from 1 to 2, not 3"):
        NicConfig(width=64, ports=3, evs=2)


@pytest.mark.parametrize("window", [128, 512, 4096])
def test_the_largest_buffer_stages_fewer_packets_than_a_window(window):
    assert outstanding_bursts(NicConfig(width=2048, window=window, tx_buffer=1 << 20)) < window


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_s_datapath_is_faster_than_its_links(name):
    profile = PROFILES[name]
    assert profile.config.width * profile.clock_hz > profile.rate_bps
