"""Scenario n of a seed. It depends on nothing else, so a soak can be split or resumed."""

from collections import Counter

from mrclab.scenario import Scenario
from mrclab.scenario.units import NS, US, S
from mrclab.studies.soak import pools, sharing
from mrclab.studies.soak.dice import Dice
from mrclab.studies.soak.files import parsed
from mrclab.studies.soak.healthy import Data, healthy
from mrclab.studies.soak.jobs import add_job
from mrclab.studies.soak.marathon import haul, marathon
from mrclab.studies.soak.pace import LATE, job_ps, stalled_ps, unhindered_ps
from mrclab.studies.soak.trouble import Trouble, whole

CLOCK_WRAP_PS = NS << 40
"""Of the NIC's `now`. Every shorter count of time wraps with it."""
MARATHON_EVERY = 2500
"""It takes as long as hundreds of the others."""
HAUL_EVERY = 10 * MARATHON_EVERY
"""It moves 4 GiB."""


def draw(seed: int, number: int) -> Data:
    """In the form of a scenario file, but for the text of a trace: see `files`."""
    dice = Dice(f"{seed}/soak/{number}")
    if number % MARATHON_EVERY == MARATHON_EVERY - 1:
        return haul(dice) if number % HAUL_EVERY == HAUL_EVERY - 1 else marathon(dice)
    data = pools.crowd(dice) if dice.chance(0.06) else _mixed(dice)
    for entry in data["traffic"]:
        if "reconnect_by" in entry:
            entry["reconnect_at"] = "0ns"  # until it is known how long the traffic takes
    with parsed(data) as scenario:
        _add_times(dice, data, scenario)
    return data


def _mixed(dice: Dice) -> Data:
    data = healthy(dice)
    if dice.chance(0.25):
        add_job(dice, data)
    elif dice.chance(0.2):
        sharing.add_twin(dice, data)
    if data["nic"]["profile"] == sharing.WITH_OPTIONS:
        for add in (sharing.add_roce, sharing.add_tenants):
            if dice.chance(0.4):
                add(dice, data)
    return data


def _add_times(dice: Dice, data: Data, scenario: Scenario) -> None:
    """All that depends on how long the traffic takes: starts, faults, and the time to stop."""
    busy_ps, timeout_ps = _busy_ps(scenario), scenario.transport.timeout_ps
    for entry in data["traffic"]:
        if "reconnect_by" in entry:
            entry["reconnect_at"] = whole(dice.between(0, busy_ps + dice.chance(0.2) * timeout_ps))
    for entry in data["traffic"][1:]:
        entry |= dice.some(0.3, at=[whole(dice.between(0, busy_ps))])
    if dice.chance(0.3):
        data["host"]["uptime"] = whole(CLOCK_WRAP_PS - _setup_ps(scenario) - dice.between(0, busy_ps))

    trouble = Trouble(dice, scenario, busy_ps)
    is_crowd, hold_ps = data["traffic"][0]["id"] == pools.CROWD, 3 * busy_ps // 2
    if is_crowd and dice.chance(0.6):  # with no other fault, so that the counts show what the pool did
        trouble.faults.append(pools.census(hold_ps))
    else:
        trouble.draw()
    if is_crowd:
        trouble.faults.append(pools.holes(data, hold_ps))
    data |= {"faults": trouble.faults, "actions": trouble.actions}
    if dice.chance(0.25):
        # A timer that expires while packets are on their way. More doublings leave the QP as patient.
        halvings = dice.between(2, 5)
        data["transport"] |= {"timeout": whole(timeout_ps >> halvings), "exponential_retries": 7 + halvings}
    if trouble.delay_ps:
        # A run ends with its last flow. This one keeps the checks going until delayed packets have come.
        late = whole(trouble.calm_ps + trouble.delay_ps)
        data["traffic"].append({"id": LATE, "from": "h1", "to": "h0", "size": 1, "at": late})
    timeout_ps = max(pair.transport.timeout_ps for pair in scenario.queue_pairs())
    allowance_ps = 100 * timeout_ps + 50 * unhindered_ps(scenario) + 3 * stalled_ps(scenario)
    for pair in scenario.queue_pairs():
        if "timeout" in data["transport"] or not pair.transport.tail_probes:
            # No probe comes before the timer then, and the SACK for a second resend shows up no other hole.
            # So each packet that has been resent in vain may need a timeout of its own.
            allowance_ps += timeout_ps * sum(flow.packets for flow in pair.flows) // pair.group.qps
    # Timeouts double, so a QP may go on waiting for as long again as its trouble lasted.
    data["stop"] = whole(3 * trouble.calm_ps + trouble.delay_ps + allowance_ps)


def _busy_ps(scenario: Scenario) -> int:
    """Roughly how long the traffic takes if nothing goes wrong."""
    nic, cycle_ps = scenario.nic_config, S // scenario.clock_hz
    load_ps: Counter[int] = Counter()
    for flow in scenario.flows():
        frame_bytes = flow.size_bytes + 150 * flow.packets
        in_nic = cycle_ps * (frame_bytes // nic.beat_bytes + 10 * flow.packets)
        on_wire = 8 * S * frame_bytes // scenario.host_rate_bps
        load_ps[flow.destination] += max(on_wire, int(in_nic / (1 - scenario.host.memory_stalls)))
    flows_ps = max(load_ps.values()) + scenario.base_rtt_ps + 3 * scenario.host.memory_latency_ps + US
    return max([flows_ps, *(job_ps(scenario, job) // 3 for job in scenario.jobs())])


def _setup_ps(scenario: Scenario) -> int:
    """Roughly when time 0 comes: after six register reads, and the commands for each QP."""
    ends = Counter(host for pair in scenario.queue_pairs() for host in (pair.source, pair.destination))
    return 6 * scenario.host.reaction_ps + (150 + 130 * max(ends.values())) * S // scenario.clock_hz + US
