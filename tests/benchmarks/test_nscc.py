"""The comparison with htsim's NSCC, on made-up lines in the form of its output."""

import pytest

from benchmarks import htsim_trace, nscc
from benchmarks.htsim_trace import Feedback

OUTPUT = """\
Initializing static NSCC parameters: _network_linkspeed=100000000000 _network_rtt=8000000 _qa_gate=2^3
Initializing static NSCC parameters: _adjust_bytes_threshold=8000
Initialize per-instance NSCC parameters: flowid 1 _base_rtt=8000000 _min_cwnd=1000
Initialize per-instance NSCC parameters: flowid 12 _base_rtt=1 _min_cwnd=1
0 Uec_0_2 sending pkt 0 size 1000 cwnd 150000 in_flight 1000
0 Uec_0_21 sending pkt 0 size 5 cwnd 150000 in_flight 5
1 Uec_0_2 sending pkt 1 size 900 cwnd 150000 in_flight 1900
1 Uec_0_2 sending pkt 2 size 800 cwnd 150000 in_flight 2700
Uec_0_2 uecSrc 0 processNack nacked: 1 flow Uec_0_2
Reinit BDP and MAXWND
Update delay with sample 0 avg is 0 base rtt is 7500000
Update delay with sample 8 avg is 0.1 base rtt is 7500000
At 8.5 Uec_0_2 quickadapt called
At 9 Uec_0_2 processAck: 1 cwnd 140000 flightsize 800 delay 1.5 newlyrecvd 1000 skip 1 raw rtt 9000000
9 Uec_0_2 uecSrc 0 sending rtx pkt 1 size 900 cwnd 140000 in_flight 1700
uecSrc 0 rtx timer expired for seqno 2 flow Uec_0_2 packet sent at 1 now time is 70
Flow Uec_0_2 flowId 1 uecSrc 0 finished at 99
"""


def test_one_flow_s_feedback_is_read():
    assert htsim_trace.feedback(OUTPUT, 1) == [
        Feedback("nack", 8_500_000, 900, 1800, 7_500_000),
        Feedback("ack", 9_000_000, 1000, 800, 9_000_000, marked=True, window=140_000),
        Feedback("timeout", 70_000_000, 800, 900),
    ]


def test_feedback_that_is_missed_or_a_flow_that_is_unfinished_is_an_error():
    with pytest.raises(RuntimeError, match="not understood"):
        htsim_trace.feedback(OUTPUT.replace("newlyrecvd", "received"), 1)
    with pytest.raises(RuntimeError, match="did not finish flow 12"):
        htsim_trace.feedback(OUTPUT, 12)


@pytest.mark.parametrize(("as_htsim", "lowered"), [(False, 0), (True, 3 * 2400)])
def test_a_nack_lowers_the_largest_window_only_in_htsim_s_reading(as_htsim, lowered):
    settings = nscc.tunables(htsim_trace.parameters(OUTPUT, 1))
    nack = Feedback("nack", 70 * 128_000, 900, 1800, 59 * 128_000)
    windows = nscc.replay(settings, [(nack.at_ps, nscc.signal(nack, as_htsim=as_htsim))])
    assert windows == [150_000 - lowered - 900]


def test_without_htsim_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    [figure] = nscc.measure()
    assert "htsim_uec is not on PATH" in figure.measured
