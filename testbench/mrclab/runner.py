"""Runs a scenario on the backend that was asked for."""

import time
from dataclasses import replace

import mrc_p4
from mrclab.backends.native import NativeEngine
from mrclab.errors import InputError
from mrclab.experiment.experiment import Experiment
from mrclab.options import Backend, RunOptions
from mrclab.progress import Progress
from mrclab.results import Results
from mrclab.scenario import Scenario
from mrclab.translator import SwitchProgram


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    _refuse_what_it_lacks(scenario, options.backend)
    if options.backend is Backend.COCOTB:
        if scenario.fabric.program:
            raise InputError("fabric.program needs --backend native or mininet")
        from mrclab.backends.cocotb import launcher  # only this backend pays for importing cocotb

        return launcher.run(scenario, options, progress)
    if options.backend in (Backend.MININET, Backend.BOARD):
        from mrclab.backends import mininet

        return mininet.run(scenario, options, progress)
    began = time.monotonic()
    program = SwitchProgram.load(progress.building, scenario.fabric.program or mrc_p4.COMPILED)
    engine = NativeEngine(scenario, options.threads, progress.building)
    build_s = time.monotonic() - began
    with engine.kernel:
        experiment = Experiment(scenario, engine, program, options.out if options.pcap else None)
        results = experiment.run(
            progress, backend=Backend.NATIVE, build_s=build_s, sampled=scenario.telemetry.enabled
        )
    try:
        return replace(results, recording=experiment.recording())
    except MemoryError:
        progress.say("The results are kept, but not their telemetry: too little memory")
        return results


def _refuse_what_it_lacks(scenario: Scenario, backend: Backend) -> None:
    needs = {}
    if backend in (Backend.COCOTB, Backend.BOARD):  # the kernel is not the shell of every NIC
        needs = {
            "host.memory_stalls": bool(scenario.host.memory_stalls),
            "host.uptime": bool(scenario.host.uptime_ps),
        }
    if backend is Backend.BOARD:  # their checks need to know when each byte was placed
        needs["immediates"] = any(flow.immediate for flow in scenario.flows())
        needs["reconnect_at"] = any(flow.group.reconnect_by for flow in scenario.flows())
    for key, needed in needs.items():
        if needed:
            raise InputError(f"{key}: --backend {backend} cannot do this. Use the native backend.")
