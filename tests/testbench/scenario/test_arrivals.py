"""The standard distributions of sizes, and the warm-up of random arrivals."""

from itertools import pairwise

import pytest
import yaml

from mrclab import scenario
from mrclab.errors import InputError
from mrclab.scenario.units import US, parse_probability, parse_size


def described(**keys):
    entry = {"pattern": "poisson", "load": "50%", "duration": "100us", "sizes": "alibaba-storage"} | keys
    return {"fabric": {"planes": 1, "leaves": 2, "spines": 2, "hosts_per_leaf": 2}, "traffic": [entry]}


@pytest.mark.parametrize(
    ("name", "mean", "tolerance"),
    [
        ("web-search", 1_711_250, 1e-6),
        ("Data_Mining", 5117 * 1460, 1e-4),
        ("facebook-hadoop", 120_420.75, 1e-6),
        ("alibaba-storage", 40_869.8, 1e-6),
        ("google-rpc", 2891.6, 0.02),
    ],
)
def test_a_name_is_stored_as_points_with_the_mean_of_their_source(name, mean, tolerance):
    first = scenario.parse(described(sizes=name, duration=f"{int(mean)}ns"))
    sizes = first.to_data()["traffic"][0]["sizes"]
    points = [(parse_size(size), parse_probability(share)) for size, share in sizes]
    spans = pairwise([(points[0][0], 0), *points])
    assert sum((a + b) / 2 * (to - since) for (a, since), (b, to) in spans) == pytest.approx(
        mean, rel=tolerance
    )
    assert scenario.parse(first.to_data()).flows() == first.flows()


def test_a_file_of_a_standard_name_is_read_and_that_is_said(tmp_path):
    (file := tmp_path / "s.yaml").write_text(yaml.safe_dump(described()))
    assert scenario.load(file) == scenario.parse(described())
    with pytest.raises(InputError, match=r"web-search, .* there is no file 'websearch'"):
        scenario.load(file, overrides=["traffic.0.sizes=websearch"])
    (tmp_path / "alibaba-storage").write_text("7000 100\n")
    shadowed = scenario.load(file)
    assert {flow.size_bytes for flow in shadowed.flows()} == {7000}
    assert "not the standard distribution" in shadowed.notes[0]
    file.write_text(yaml.safe_dump(described(sizes="./alibaba-storage")))
    assert not scenario.load(file).notes


def test_the_warm_up_comes_before_the_duration():
    warmed = scenario.parse(described(at="10us", warm_up="40us", duration="60us"))
    plain = scenario.parse(described(at="10us"))
    assert [(f.start_ps, f.size_bytes) for f in warmed.flows()] == [
        (f.start_ps, f.size_bytes) for f in plain.flows()
    ]
    assert [f.warm_up for f in warmed.flows()] == [f.start_ps < 50 * US for f in plain.flows()]
    assert not any(f.warm_up for f in plain.flows())
    measured = sum(f.size_bytes for f in warmed.flows() if not f.warm_up)
    assert warmed.offered_loads["poisson"] == pytest.approx(8 * measured / 60e-6 / 400e9)
    with pytest.raises(InputError, match="duration: no flow arrives"):
        scenario.parse(described(warm_up="100us", duration="1ps"))
