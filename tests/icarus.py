"""Icarus Verilog, which unlike Verilator has X and follows events."""

import subprocess

from mrclab.build import conda


def program(name):
    return conda.installed("Icarus", ["iverilog >=12"], "leave these tests out.") / "bin" / name


def run(name, *arguments, cwd):
    done = subprocess.run([program(name), *arguments], cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout
