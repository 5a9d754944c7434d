"""PyTorch's ranks. Each takes seconds to import, so there are few runs."""

import pytest

from mrclab import InputError
from tests.testbench.programs.conftest import HERE
from tests.testbench.programs.lab import EXAMPLES, FABRIC, Lab

torch = pytest.importorskip("torch")


def test_every_operation_is_right_compute_overlaps_and_ranks_that_disagree_are_named(tmp_path):
    lab = Lab(HERE, tmp_path)
    job = {"id": "p", "torch": "operations.py disagree", "directory": HERE, "tflops": 1}
    lab.run(job, fabric=FABRIC | {"leaves": 3})
    assert lab.output(), lab.messages
    compute, communication, both = map(int, lab.output().split())
    assert compute == pytest.approx(100_000, abs=100)
    assert communication > 110_000 and both == pytest.approx(communication, rel=0.05)
    said = "".join(lab.output(f"p.h{n}", "err") for n in range(3))
    assert "all_reduce (20 bytes, dtype float32, reduction add)" in said and "all_reduce (16 bytes" in said
    assert sorted(each["status"] for each in lab.results["programs"]) == [
        "failed",
        "unfinished",
        "unfinished",
    ]


def test_ddp_and_fsdp_train_alike_and_a_cut_link_changes_only_the_time(tmp_path):
    def job(name, flags, ranks):
        script = f"train.py --steps 2 {flags} --save {tmp_path / name}"
        return {"id": name, "torch": script, "directory": EXAMPLES, "ranks": ranks}

    lab = Lab(EXAMPLES, tmp_path / "out")
    jobs = [job("ddp", "", ["h0", "h1"]), job("cut", "", ["h2", "h3"]), job("fsdp", "--fsdp", ["h4", "h5"])]
    cut = {"link": ["p0.leaf2", "p0.spine1"], "kind": "down", "at": "150us"}
    results = lab.succeed(*jobs, fabric=FABRIC | {"leaves": 6}, faults=[cut])
    ddp, cut, fsdp = (torch.load(tmp_path / each["id"]) for each in jobs)
    torch.testing.assert_close(cut, ddp, rtol=0, atol=0)
    torch.testing.assert_close(fsdp, ddp)
    assert (
        results["totals"]["lost"]
        and results["programs"][2]["finish_us"] > results["programs"][0]["finish_us"]
    )
    first, second = (float(line.split()[3][:-1]) for line in lab.output("ddp.h0").splitlines())
    assert second < first
    assert not lab.output("ddp.h0", "err")


@pytest.mark.parametrize(
    ("script", "said"), [("torchrun train.py", "without torchrun"), ("absent.py", "there is no script")]
)
def test_a_mistake_in_the_command_is_named(tmp_path, script, said):
    with pytest.raises(InputError, match=said):
        Lab(EXAMPLES, tmp_path).run({"torch": script, "directory": EXAMPLES})
