import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrc_host.fabric import Entry, Lpm, Range, Ternary
from mrclab.translator import SwitchProgram
from tests.p4.bmv2 import needs_bmv2, simple_switch
from tests.testbench.translator.features import compiled, frame

ONES = (1 << 128) - 1
EDGES = [0, 1, 63, 64, 127, 128, 255, 2**63, 2**64 - 1, 2**64, 2**127, ONES]
OPERATORS = {
    0: lambda a, b: a + b,
    1: lambda a, b: a - b,
    2: lambda a, b: a * b,
    3: lambda a, b: a << b % 256,
    4: lambda a, b: a >> b % 256,
    5: lambda a, b: ~a ^ -b,
    6: min,
    7: lambda a, b: (a + b) % 2**64 >> 1,
    11: lambda a, b: abs(a - b),
}


def rule(priority, value, **match):
    return Entry("ingress.rules", match, "ingress.answer", {"value": value}, priority)


def prefix(small, match, value):
    return Entry("ingress.prefixes", {"small": small, "a": match}, "ingress.answer", {"value": value})


RULES = [
    rule(1, 11, small=Range(2, 5)),
    rule(3, ONES, a=Ternary(2**127 | 1, 2**127 | 1), small=Range(0, 3)),
    rule(2, 22, a=Ternary(1, 1), small=Range(0, 7)),
]


@pytest.fixture(scope="module")
def program():
    return SwitchProgram(*compiled())


def answer(switch, op, **fields):
    return int.from_bytes(switch.forward(frame(op, **fields), 0)[1][26:42])


numbers = st.sampled_from(EDGES) | st.integers(0, ONES)


@settings(deadline=None)
@given(a=numbers, b=numbers, small=st.integers(0, 3), odd=st.integers(0, 2**69 - 1))
def test_arithmetic_wraps_as_in_p4_and_other_fields_pass_unchanged(program, a, b, small, odd):
    switch = program.create(0)
    for op, operator in OPERATORS.items():
        expected = frame(op + 1, small=small, odd=odd, a=a, b=operator(a, b) & ONES)
        assert switch.forward(frame(op, small=small, odd=odd, a=a, b=b), 0) == (1, expected)


@pytest.mark.parametrize(
    ("a", "small", "expected"),
    [(0, 1, 0xDEAD0000000000000000BEEF), (0, 2, 11), (0, 5, 11), (1, 2, 22), (ONES, 3, ONES), (ONES, 4, 22)],
)
def test_the_matching_rule_of_highest_priority_wins(program, a, small, expected):
    switch = program.create(0)
    switch.install(RULES)
    assert answer(switch, 8, a=a, small=small) == expected


def random_prefixes(rng):
    """Nested prefixes of all lengths, and addresses in and near them."""
    stems = [rng.getrandbits(128) for _ in range(8)]
    lengths = (rng.randrange(129) for _ in range(500))
    matches = sorted({Lpm(rng.choice(stems) & ~(ONES >> length), length) for length in lengths})
    rng.shuffle(matches)
    return matches, [*stems, *(rng.choice(stems) ^ 1 << rng.randrange(128) for _ in range(500))]


def test_the_longest_prefix_wins(program):
    matches, addresses = random_prefixes(random.Random(1))
    switch = program.create(0)
    switch.install(prefix(1, match, match.prefix_length + 1) for match in matches)
    for a in addresses:
        covering = [length + 1 for value, length in matches if a & ~(ONES >> length) == value]
        assert answer(switch, 9, small=1, a=a) == max(covering, default=0)
        assert answer(switch, 9, small=2, a=a) == 0


def test_later_entries_cannot_repeat_a_match_or_overfill_a_table(program):
    switch = program.create(0)
    switch.install([*RULES, *(prefix(0, Lpm(a, 128), a + 1) for a in range(512))])
    for entry, message in (RULES[0], "same match"), (prefix(0, Lpm(7, 128), 0), "same match"):
        with pytest.raises(ValueError, match=message):
            switch.install([entry])
    with pytest.raises(ValueError, match="full"):
        switch.install([prefix(1, Lpm(0, 0), 0)])
    assert [answer(switch, 9, a=a) for a in range(513)] == [*range(1, 513), 0]


def test_a_removed_entry_uncovers_the_next_and_frees_its_room(program):
    switch = program.create(0)
    hosts = [prefix(0, Lpm(a, 128), a + 1) for a in range(511)]
    switch.install([*RULES, *hosts, prefix(0, Lpm(0, 0), 999)])
    switch.remove([RULES[1], *hosts[::2]])
    assert answer(switch, 8, a=ONES, small=3) == 22
    assert [answer(switch, 9, a=a) for a in range(511)] == [a + 1 if a % 2 else 999 for a in range(511)]
    for absent in RULES[1], hosts[0], prefix(0, Lpm(0, 5), 0):
        with pytest.raises(ValueError, match="no installed entry"):
            switch.remove([absent])
    switch.install(hosts[::2])
    assert [answer(switch, 9, a=a) for a in range(511)] == [*range(1, 512)]


def test_nothing_is_installed_if_an_entry_does_not_fit_p4info(program):
    switch = program.create(0)
    with pytest.raises(ValueError, match="outside its mask"):
        switch.install([prefix(0, Lpm(0, 0), 5), rule(1, 0, a=Ternary(3, 1))])
    assert answer(switch, 9) == 0


@pytest.mark.parametrize(("index", "second"), [(3, 2**68 + 2), (4, 2**68 + 2**67 + 1)])
def test_registers_wrap_belong_to_one_switch_and_ignore_indices_out_of_range(program, index, second):
    odd = 2**68 + 2**67 + 1
    switch, other = program.create(0), program.create(0)
    results = [each.forward(frame(10, small=index, odd=odd), 0)[1] for each in (switch, other, switch)]
    assert results == [frame(11, small=index, odd=value) for value in (odd, odd, second)]


@pytest.mark.parametrize(
    ("sent", "result"),
    [
        pytest.param(frame(0x10, small=4, rest=b"TAG!x"), (1, frame(0x11, small=4, rest=b"x")), id="remove"),
        pytest.param(frame(0x10, small=3), (1, frame(0x11, small=3)), id="remove an absent header"),
        pytest.param(
            frame(0x11, small=5, rest=b"TAG!x"), (1, frame(0x12, small=5, rest=b"TAG!TAG!x")), id="copy"
        ),
        pytest.param(frame(0x12, rest=b"x"), (1, frame(0x13, rest=(47).to_bytes(4) + b"x")), id="add"),
        pytest.param(frame(0x20), (1, frame(0x21)[:10]), id="truncate in egress"),
        pytest.param(frame(0x21), None, id="drop in egress"),
        pytest.param(frame(0xFF), (2, frame(0xFF)), id="verify, then exit"),
        pytest.param(b"short", (3, b"short"), id="first header cut"),
        pytest.param(
            frame(0x10, small=4, rest=b"TA"), (3, frame(0x10, small=4, rest=b"TA")), id="second cut"
        ),
    ],
)
def test_headers_and_parser_errors(program, sent, result):
    assert program.create(0).forward(sent, 0) == result


def test_ingress_tells_the_length_with_the_headers_that_it_added(program):
    assert program.create(0).ingress(frame(0x12, rest=b"x"), 0).length == 47


@needs_bmv2
def test_bmv2_agrees(program, tmp_path):
    rng = random.Random(2)
    matches, addresses = random_prefixes(rng)
    entries = [*RULES, *(prefix(1, match, match.prefix_length + 1) for match in matches)]
    arrivals = []
    for _ in range(3000):
        op = rng.choice([*range(12), 0x10, 0x11, 0x12, 0x20, 0x21, 0xFF])
        a, b = (rng.choice(rng.choice([EDGES, addresses])) for _ in range(2))
        data = frame(op, small=rng.randrange(8), odd=rng.getrandbits(69), a=a, b=b)
        arrivals.append((0, data[: rng.choice([5, 41, 42, 45, *[99] * 8])]))

    embedded = program.create(0)
    embedded.install(entries)
    sent = [result for port, data in arrivals if (result := embedded.forward(data, port))]
    with simple_switch(tmp_path, compiled()[0], 4, arrivals) as bmv2:
        bmv2.install(entries)
        for port, frames in enumerate(bmv2.outputs(len(sent))):
            assert frames == [data for out, data in sent if out == port]
