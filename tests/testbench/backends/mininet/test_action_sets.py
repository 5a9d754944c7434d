"""A selector whose members came over P4Runtime as a one-shot set chooses as it does in the kernel."""

import select
from collections import Counter
from dataclasses import replace

import mrc_p4
from mrc_host.fabric import switch_entries
from mrclab import scenario
from mrclab.backends.mininet import switch_set
from tests.p4.frames import LEAF, PLAN, ROOMY, framed, program
from tests.testbench.backends.mininet.needs import on_both_switches
from tests.testbench.experiment.runs import describe, flow

FOUR_PORTS = describe("100g", fabric={"leaves": 1, "spines": 0, "hosts_per_leaf": 4}, traffic=[flow(1)])


def weighted(entry):
    members = (replace(member, weight=weight) for member, weight in zip(entry.members, (3, 1), strict=False))
    return replace(entry, members=tuple(members))


@on_both_switches
def test_each_flow_leaves_by_the_port_that_it_does_in_the_kernel(kind):
    plan = replace(PLAN, routing="ecmp")
    entries = [weighted(entry) for entry in switch_entries(plan, LEAF, ROOMY)]
    reference = program().create(seed=1)
    reference.install(entries)

    ports = Counter()
    with switch_set.SwitchSet(scenario.parse(FOUR_PORTS), kind, mrc_p4.load()).started() as switches:
        (switch,) = switches.processes
        switch.install(entries)
        for source_port in range(50_000, 50_200):
            frame = framed("ipv6", str(plan.endpoint(3).address), source_port=source_port)
            switch.wires[0].send(frame)
            (wire,), _, _ = select.select(switch.wires, [], [], 60)
            port = switch.wires.index(wire)
            assert (port, wire.recv(9000)) == reference.forward(frame, 0)
            ports[port] += 1
    assert ports[2] > 2 * ports[3] > 0
