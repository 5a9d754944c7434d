"""Flow lists and size distributions."""

from pathlib import Path

import pytest

from mrclab.errors import InputError
from mrclab.scenario.loader import Source

FLOWS = "from,to,size,start_us\nh0,h1,1000000,1.5\nh2,h3,2500,0\n"
SIZES = "0 0\n1000 50.5\n1000000 100\n"
FABRIC = "fabric: {leaves: 2, hosts_per_leaf: 2}\n"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flows(text, encoding="utf-8", **options):
    Path("f.csv").write_bytes(text.encode(encoding))
    Path("fabric.yaml").write_text(FABRIC)
    return Source.read("f.csv", (), None, topo=Path("fabric.yaml"), **options).scenario().flows()


def sizes(text):
    Path("in").mkdir(exist_ok=True)
    Path("in/s.txt").write_bytes(text.encode())
    Path("in/s.yaml").write_text(
        FABRIC + "traffic: [{pattern: poisson, load: 1, duration: 99us, sizes: s.txt}]"
    )
    return Source.read("in/s.yaml", (), None).scenario().to_data()["traffic"][0]["sizes"]


@pytest.mark.parametrize(
    "text",
    [
        FLOWS,
        "\ufeff" + FLOWS.replace("\n", "\r\n"),
        FLOWS.replace(",", "\t").upper(),
        "# " + FLOWS.replace("h2", "\n# h1,h2,5,0\n,,,\nh2").replace(",0\n", ",0  # the last\n"),
        "sep=;\nMy flows;;\n\nSrc;Dst;Bytes;Start (µs)\n0;1;1.000.000;1,5\n2;3;2500;\n",
        'Start Time [ns], Size (kB), Sender, Receiver\n1500, "1,000.0", 0, 1\n0, 2.5, 2.0, 3',
        "at,size,to,from\n1.5µs,1e6,H1,H0\nat,size,to,from\n0,2.5 kB,h3,h2\n",
        "from,to,size,start_s\n0,1,1 000 000,1.5000000000000002e-06\n2,3,2500,0\n",
    ],
)
def test_a_flow_list_as_people_save_it(text):
    found = [(flow.source, flow.destination, flow.size_bytes, flow.start_ps) for flow in flows(text)]
    assert found == [(0, 1, 10**6, 1_500_000), (2, 3, 2500, 0)]


def test_other_columns_and_the_unit_of_start():
    notes = []
    text = 'id,from,to,size,start,after,qps,owner\na,0,1,5,2\n"#1",1,2,5,,,,"x\ny"\nc,2,3,5,,a #1,2,z\n'
    first, _, last = flows(text.replace("a #1", "#1 a"), start_unit="ms", note=notes.append)
    assert (first.start_ps, last.group.after, last.qps) == (2 * 10**9, ("#1", "a"), 2)
    assert notes == ["f.csv: these columns are ignored: 'owner'"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (FLOWS.replace("_us", ""), "f.csv:2: start: '1.5' needs a unit: give --start-unit"),
        (FLOWS.replace(",", ";").replace("1.5", "1.500"), "f.csv:2: start_us: .*could mean 1500 or 1.5"),
        (FLOWS.replace("2500", '"2,500"'), "f.csv:3: size: .*could mean 2500 or 2.5"),
        (FLOWS.replace("2500", "2.000"), "f.csv:3: size: .*between its thousands"),
        (FLOWS.replace("2500", "2,500"), "f.csv:3: more cells than the 4 headings"),
        (FLOWS.replace("2500", ""), "f.csv:3: this row has nothing under 'size'"),
        (FLOWS.replace("h2", "#REF!"), "f.csv:3: '#REF!' is a spreadsheet's error"),
        (FLOWS.replace("size", "packets"), "f.csv:1: no column has the bytes of a flow"),
        (FLOWS.replace("h3", "h9"), "f.csv:3: .*no host 'h9'"),
        (FLOWS.replace("start_us", "bytes"), "f.csv:1: 'size' and 'bytes' mean the same"),
        (FLOWS.partition("\n")[2], "no row has the headings"),
        ('from,to,size,note\n0,1,5,"open\n2,3,5,lost\n', "f.csv:2: a quote is not closed"),
        ('from,to,size,note\n0,1,5,"open\n2,3,5,lost', "f.csv:2: a quote is not closed"),
        ("id,from,to,size\n#1,0,1,5\n2,2,3,5\n", "f.csv:2: '#1' could name a flow or start a comment"),
        pytest.param(FLOWS + "\n" * 500_000, "at most 500,000 lines", id="lines"),
        pytest.param(FLOWS + " " * (16 << 20), "at most 16 MiB", id="bytes"),
    ],
)
def test_a_flow_list_that_is_wrong_or_open(text, says):
    with pytest.raises(InputError, match=says):
        flows(text)


@pytest.mark.parametrize(
    "text",
    [
        SIZES,
        "\ufeffWeb search\r\n# made up\r\n\r\n0\t0\r\n1 kB\t50.5 %\r\n1e6\t100  # all\r\n",
        "0,0\n1000,0.505\n1000000,1\n",
        "0;0\n1 000;50,5\n1.000.000;100\n",
        "CDF (%),Bytes,Source\n0,0,a\n50.5,1000,b\n100,1000000,\n",
    ],
)
def test_a_distribution_as_people_save_it(text):
    assert sizes(text) == [["0B", "0%"], ["1kB", "50.5%"], ["1MB", "100%"]]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (SIZES.replace(" 100", " 97"), "s.txt:3: .*the last share must be 100%"),
        (SIZES.replace("1000000", "10"), "s.txt:3: .*cumulative"),
        ("6 1 0\n13 1 1\n", "s.txt:1: expected bytes and cumulative percent"),
        ("size_kB cdf\n" + SIZES, "s.txt:1: this speaks of kB"),
        (SIZES.replace("1000 ", "#N/A "), "s.txt:2: '#N/A' is a spreadsheet's error"),
        ("# nothing\n", "s.txt: expected lines of bytes"),
    ],
)
def test_a_distribution_that_is_wrong_or_open(text, says):
    with pytest.raises(InputError, match=says):
        sizes(text)


def starts_us(text, **options):
    return [flow.start_ps / 10**6 for flow in flows(text, **options)]


@pytest.mark.parametrize(
    "heading",
    [
        *("time_us", "Time (µs)", "t [us]", "ts_usec", "timestamp_us", "startTimeUs", "starttimeus", "t0_us"),
        *("Arrival time in microseconds", "start_micros", "us_start", "T_START_US", "flow start / us"),
    ],
)
def test_the_names_of_a_start(heading):
    assert starts_us(f"src,dst,bytes,{heading}\n0,2,9,0\n1,2,9,500\n3,2,9,1000\n") == [0, 500, 1000]


@pytest.mark.parametrize(
    ("heading", "size"),
    [
        ("nbytes", 2),
        ("bytes_sent", 2),
        ("len", 2),
        ("MsgSize", 2),
        ("size_in_KiB", 2048),
        ("kilobytes", 2000),
    ],
)
def test_the_names_of_a_size(heading, size):
    assert [flow.size_bytes for flow in flows(f"src,dst,{heading}\n0,1,2\n")] == [size]


@pytest.mark.parametrize("text", ["from,to,size,t\n0,1,5,2µs", "from;to;size;t (µs)\n0;1;5;2"])
def test_a_code_page_gives_the_right_unit_or_a_refusal(text):
    assert starts_us(text, encoding="cp1252", start_unit="s") == [2]
    with pytest.raises(InputError):
        flows(text, encoding="cp437", start_unit="s")


@pytest.mark.parametrize(
    "text", ["to,from,size,x; y\n1,0,2,x", "to;from;Size, B\n1;0;2", "to| from| size\n1| 0| 2"]
)
def test_the_delimiter_is_the_one_that_gives_the_headings(text):
    assert [(flow.source, flow.size_bytes) for flow in flows(text)] == [(0, 2)]


@pytest.mark.parametrize(
    ("headings", "cells", "says"),
    [
        *(
            (name, "7", f"f.csv:1: '{name}' looks like a time or a size")
            for name in ("delay_us", "interarrival", "end", "fct", "Zeit_ms", "time_min", "pkts", "mtu")
        ),
        ("start_us,duration_us", "1,7", "'duration_us' looks like"),
        ("start_us,fct_us,deadline_us", "1,7,9", "'deadline_us' looks like"),
        ("x", "500 us", "'x' looks like"),
        ("", "12:00:01", "column 4 looks like"),
        ("", "000", "is there a comma in a number"),
        ("start_us,time_us", "1,7", "'start_us' and 'time_us' mean the same"),
        ("length", "7", "'size' and 'length' mean the same"),
        ("starts", "7", "'7' needs a unit"),
    ],
)
def test_no_time_or_size_is_ignored(headings, cells, says):
    with pytest.raises(InputError, match=says):
        flows(f"from,to,size,{headings}\n0,1,5,{cells}\n")


def test_all_that_is_left_out_is_noted():
    notes = []
    text = "Monday's run\n,from,to,size,start_us,finish_us,time_us,Gb/s,stop\n0,0,1,5,2,9,7,1,\n"
    assert starts_us(text, note=notes.append, start_unit="ms") == [2]
    assert notes == [
        'f.csv:1: taken for a title: "Monday\'s run"',
        "f.csv: these columns are taken for an earlier run's results: 'finish_us', 'time_us'",
        "f.csv: these columns are ignored: column 1, 'Gb/s'",
        "f.csv: --start-unit is ignored: no column of start times lacks a unit",
    ]


@pytest.mark.parametrize("delimiter", ["\t", "   "])
def test_a_flow_list_of_any_name(delimiter):
    Path("f.txt").write_text(FLOWS.replace(",", delimiter))
    found = Source.read("f.txt", ["fabric={leaves: 2, hosts_per_leaf: 2}"], None).scenario().flows()
    assert [flow.size_bytes for flow in found] == [10**6, 2500]


def test_a_mean_on_the_first_line_tells_steps_from_slopes():
    points = "100 0\n500 0.5\n1100 1.0\n"
    assert sizes("550.0\n" + points) == sizes(points) == [["100B", "0%"], ["500B", "50%"], ["1100B", "100%"]]
    steps = [["100B", "0%"], ["500B", "0%"], ["500B", "50%"], ["1100B", "50%"], ["1100B", "100%"]]
    assert sizes("800\n" + points) == steps
    with pytest.raises(InputError, match=r"s\.txt:3: .*the last share must be 100%"):
        sizes("185\n1 0.1\n15 0.47\n")
