"""A NIC that is compiled for a long run."""

import shutil

import pytest

from mrclab import scenario
from mrclab.build.design import NicDesign
from mrclab.errors import InputError
from mrclab.experiment import tuning
from mrclab.kernel import NicModel, nic_model
from tests.testbench.experiment.runs import deliver, describe, flow


def test_a_tuned_nic_gives_the_same_results_and_later_runs_use_it(monkeypatch, tmp_path):
    name = f"tuned NIC for {tmp_path.parent.name}"  # so that no other test meets it
    monkeypatch.setattr(nic_model, "_TUNED", name)
    loss = {"kind": "loss", "host": "h2", "probability": "5%"}
    data = describe("fpga", traffic=[flow("100kB")], faults=[loss])
    design = NicDesign(scenario.parse(data).nic_config)
    entry = nic_model.location(name, nic_model._key(design.config, nic_model._digest(design)))
    quick, quick_model = deliver(data), NicModel.build(design)
    try:
        monkeypatch.setenv("MRCLAB_TUNE", "1")
        tuned = deliver(data)
        monkeypatch.delenv("MRCLAB_TUNE")
        assert NicModel.build(design).ops != quick_model.ops
    finally:
        shutil.rmtree(entry, ignore_errors=True)
    assert quick.totals.retransmits
    assert (tuned.flows, tuned.nics) == (quick.flows, quick.nics)


@pytest.mark.parametrize(
    ("size", "stop", "choice", "tuned"),
    [
        ("999MB", None, "", 0),
        ("1GB", None, "", 1),
        ("1GB", "1ms", "", 0),
        ("1GB", None, "0", 0),
        ("1kB", None, "1", 1),
    ],
)
def test_it_is_tuned_for_a_gigabyte_unless_told_otherwise(monkeypatch, size, stop, choice, tuned):
    configs = []
    monkeypatch.setattr(NicModel, "tune", lambda config, *_: configs.append(config))
    monkeypatch.setenv("MRCLAB_TUNE", choice)
    described = scenario.parse(describe(traffic=[flow(size)], stop=stop))
    tuning.tune(described, None)
    assert configs == [described.nic_config] * tuned


def test_another_choice_is_refused(monkeypatch):
    monkeypatch.setenv("MRCLAB_TUNE", "yes")
    with pytest.raises(InputError, match="MRCLAB_TUNE is 'yes'"):
        tuning.tune(scenario.parse(describe(traffic=[flow("1kB")])), None)
