"""The client against both servers. What BMv2 answers to the same requests keeps the small server honest."""

from dataclasses import replace
from queue import SimpleQueue
from tempfile import TemporaryDirectory

import grpc
import pytest
from google.rpc import code_pb2, status_pb2
from p4.v1 import p4runtime_pb2 as pb
from p4.v1.p4runtime_pb2_grpc import P4RuntimeStub

import mrc_p4
from mrc_host.fabric import Entry, Lpm, switch_entries
from mrc_host.fabric.p4runtime import Client, P4RuntimeError
from mrc_host.fabric.p4runtime.codec import Codec
from mrclab import scenario
from mrclab.backends.mininet import switch_set
from mrclab.backends.mininet.embedded import LivePipeline
from mrclab.backends.mininet.forwarder import Forwarder
from mrclab.backends.mininet.p4runtime_server import serve
from mrclab.experiment.options import SwitchKind
from tests.p4.frames import LEAF, PLAN, ROOMY
from tests.testbench.backends.mininet.needs import BMV2
from tests.testbench.experiment.runs import describe, flow

PROGRAM = mrc_p4.load()
CODEC = Codec(PROGRAM.p4info)
ENTRIES = switch_entries(PLAN, LEAF, ROOMY)
NEIGHBOUR = next(entry for entry in ENTRIES if entry.table == "ingress.next_hop.neighbours")
COUNTER = "ingress.filter.received"
# A switch remembers the highest election id that it has seen, and the tests share a switch.
election_ids = iter(range(10, 10_000, 10))


@pytest.fixture(scope="module", params=[pytest.param(SwitchKind.EMBEDDED, id="embedded"), BMV2])
def address(request):
    if request.param is SwitchKind.BMV2:
        one_switch = describe("100g", fabric={"leaves": 1, "spines": 0}, traffic=[flow(1, "h0", "h1")])
        with switch_set.SwitchSet(scenario.parse(one_switch), request.param, PROGRAM).started() as switches:
            yield switches.processes[0].address
    else:
        forwarder = Forwarder([])  # without ports it needs no root
        with TemporaryDirectory() as directory:
            with serve(f"unix:{directory}/s", lambda program: LivePipeline(forwarder, program, seed=1)):
                yield f"unix:{directory}/s"


@pytest.fixture
def election_id():
    return next(election_ids)


@pytest.fixture
def client(address, election_id):
    with Client(address, election_id) as client:
        client.load(PROGRAM)
        yield client


@pytest.fixture
def stub(address):
    with grpc.insecure_channel(address) as channel:
        yield P4RuntimeStub(channel)


@pytest.fixture
def write(client, stub, election_id):
    """Sends (type, entry) pairs unchecked, and returns the code of each."""

    def write(*updates):
        request = pb.WriteRequest(device_id=1, election_id={"low": election_id})
        for kind, entry in updates:
            request.updates.add(type=kind, entity={"table_entry": CODEC.encode(entry)})
        try:
            stub.Write(request)
        except grpc.RpcError as error:
            status = status_pb2.Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
            return [pb.Error.FromString(each.value).canonical_code for each in status.details]
        return [code_pb2.OK] * len(updates)

    return write


def canonical(entries):
    return sorted(str(CODEC.encode(replace(e, match=dict(sorted(e.match.items()))))) for e in entries)


def test_what_the_fabric_manager_writes_reads_back(client):
    client.install(ENTRIES)
    assert canonical(client.entries()) == canonical(ENTRIES)


def test_loading_empties_the_tables(client):
    client.install(ENTRIES)
    client.load(PROGRAM)
    assert client.entries() == []


def test_a_refusal_names_its_entry(client):
    client.install([NEIGHBOUR])
    with pytest.raises(P4RuntimeError, match=r"ingress.next_hop.neighbours, entry \{'port': 0\}"):
        client.install(ENTRIES)


def test_the_client_sends_nothing_if_an_entry_does_not_fit(client):
    with pytest.raises(ValueError, match="bits beyond its prefix"):
        client.install(
            [NEIGHBOUR, Entry("ingress.usid.nodes", {"destination": Lpm(1, 8)}, "ingress.usid.un")]
        )
    assert client.entries() == []


def test_each_update_of_a_batch_has_its_own_verdict(client, write):
    changed = replace(NEIGHBOUR, params={"source": 1, "destination": 2})
    absent, too_wide = (replace(NEIGHBOUR, match={"port": port}) for port in (77, 512))
    verdicts = write(
        ("INSERT", NEIGHBOUR),
        ("INSERT", changed),
        ("MODIFY", absent),
        ("DELETE", absent),
        ("INSERT", too_wide),
        ("MODIFY", changed),
    )
    names = ["OK", "ALREADY_EXISTS", "NOT_FOUND", "NOT_FOUND", "INVALID_ARGUMENT", "OK"]
    assert list(map(code_pb2.Code.Name, verdicts)) == names
    assert client.entries() == [changed]


def test_every_entry_can_be_deleted_by_its_match_and_added_again(client, write):
    client.install(ENTRIES)
    keys = [Entry(entry.table, entry.match, priority=entry.priority) for entry in ENTRIES]
    assert set(write(*(("DELETE", key) for key in keys))) == {code_pb2.OK}
    assert client.entries() == []
    client.install(ENTRIES)
    assert len(client.entries()) == len(ENTRIES)


def test_counters_are_read_by_cell_or_whole(client, stub):
    assert client.read_counter(COUNTER, 3) == [(0, 0)] * 3
    counter = CODEC.counters[COUNTER]
    whole = pb.ReadRequest(device_id=1, entities=[{"counter_entry": {"counter_id": counter["id"]}}])
    indices = [each.counter_entry.index.index for part in stub.Read(whole) for each in part.entities]
    assert indices == list(range(int(counter["size"])))


def test_a_higher_election_id_takes_over_and_the_other_can_still_read(address, client, election_id):
    client.install([NEIGHBOUR])
    with Client(address, election_id + 1):
        with pytest.raises(P4RuntimeError, match="PERMISSION_DENIED"):
            client.install(ENTRIES[:1])
        assert client.entries() == [NEIGHBOUR]


def test_a_backup_hears_when_the_primary_leaves(client, stub, election_id, request):
    requests = SimpleQueue()
    requests.put(
        pb.StreamMessageRequest(arbitration={"device_id": 1, "election_id": {"low": election_id - 1}})
    )
    replies = stub.StreamChannel(iter(requests.get, None), timeout=60)
    first = next(replies).arbitration
    assert (first.status.code, first.election_id.low) == (code_pb2.ALREADY_EXISTS, election_id)
    client.close()
    # The specification leaves the switch without a primary (5.3). BMv2 promotes the backup.
    promoted = request.node.callspec.params["address"] is SwitchKind.BMV2
    assert next(replies).arbitration.status.code == (code_pb2.OK if promoted else code_pb2.NOT_FOUND)
    requests.put(None)


def test_two_controllers_cannot_share_an_election_id(address, client, election_id):
    with pytest.raises(P4RuntimeError, match="INVALID_ARGUMENT"):
        Client(address, election_id)


def test_a_switch_that_is_not_there_is_an_error():
    with TemporaryDirectory() as directory, pytest.raises(P4RuntimeError, match="UNAVAILABLE"):
        Client(f"unix:{directory}/s")
