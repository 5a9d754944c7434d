import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mrclab.cli import app

EXAMPLES = Path(__file__).parents[3] / "examples"
DESIGNS = [str(EXAMPLES / "designs" / name) for name in ("two-tier.yaml", "three-tier.yaml")]
SMALL = str(EXAMPLES / "three-tier.yaml")


def topo(*arguments):
    return CliRunner().invoke(app, ["topo", *arguments])


def fabrics(*arguments):
    result = topo(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["fabrics"]


def test_the_two_designs_have_the_figures_of_the_mrc_paper():
    two, three = fabrics(*DESIGNS)
    keys = ("nics", "hops", "nics_per_leaf", "uplink_share")
    assert [two[key] for key in keys] == [131_072, 3, 256, 1 / 256]
    assert [three[key] for key in keys] == [65_536, 5, 32, 1 / 32]
    for design, ports in (two, 512), (three, 64):
        assert {(tier["ports"], tier["capacity_gbps"]) for tier in design["tiers"]} == {(ports, 51_200)}
    assert 5 * two["switches"] / two["nics"] == 3 * three["switches"] / three["nics"]
    assert 3 * two["link_gbps_per_nic"] == 2 * three["link_gbps_per_nic"]
    assert two["usids"]["example"] == "fcbb:bb00:200:400:3ff:eff::"
    last_port = {"prefix": "fcbb:bb00:4ff::/48", "action": "forward", "ports": [511]}
    assert last_port | {"neighbours": ["p0.spine255"]} in two["routes"]


def test_the_routes_are_those_of_the_named_switch():
    settings = ("--set", "fabric.routing=ecmp", "--set", "fabric.ip=4")
    (fabric,) = fabrics(SMALL, "--switch", "p0.spine3", *settings)
    assert fabric["usids"] is None
    assert [tuple(route.values()) for route in fabric["routes"]] == [
        ("10.0.0.0/8", "spread", [4, 5], ["p0.core1", "p0.core3"]),
        ("10.0.8.0/22", "bundle", [0, 2], ["p0.leaf2"] * 2),
        ("10.0.12.0/22", "bundle", [1, 3], ["p0.leaf3"] * 2),
    ]


def test_the_tables_set_designs_side_by_side_and_shorten_long_runs():
    lines = [" ".join(line.split()) for line in topo(*DESIGNS).stdout.splitlines()]
    assert {"NICs 131,072 65,536", "core 1,024 of 64 ports", "... 253 more"} <= set(lines)
    assert len(lines) < 120


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--switch", "p0.core4"], "no switch 'p0.core4'"),
        (
            ["--set", "fabric.cores=3"],
            "--set fabric.cores=3: fabric.cores: must be a multiple of the 2 spines",
        ),
        (["--set", "fabrik.pods=1"], "did you mean 'fabric'?"),
    ],
)
def test_mistakes(arguments, says):
    result = topo(SMALL, *arguments)
    assert (result.exit_code, says in result.stderr) == (2, True)
