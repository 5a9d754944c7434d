"""What other tools need beside the SystemVerilog: a file list, a FuseSoC core and the clock's constraint."""

from collections.abc import Sequence
from importlib.metadata import version

from mrc_rtl.export import TOP
from mrclab.nic.export.verilog import banner


def file_list(sources: Sequence[str]) -> str:
    return f"// {banner()}\n" + "".join(f"{source}\n" for source in sources)


def constraints(clock_hz: int) -> str:
    """SDC and XDC spell this alike."""
    return f"""\
# {banner()}
# For {TOP} as the top of a synthesis. In a larger design, that design's clock constrains it.
# {clock_hz / 1e6:g} MHz is the clock at which mrclab simulates this core, and not a timing result.
create_clock -name clk -period {1e9 / clock_hz:.3f} [get_ports clk]
"""


def fusesoc_core(sources: Sequence[str]) -> str:
    """A core that depends on it gets the default target, which leaves the clock to that core."""
    files = "".join(f"      - {source}\n" for source in sources)
    return f"""\
CAPI=2:
# {banner()}
name: mrclab:ip:{TOP}:{version("mrclab")}
description: An RDMA NIC core for OCP's Multipath Reliable Connection (MRC)

filesets:
  rtl:
    file_type: systemVerilogSource
    files:
{files}\
  xdc:
    file_type: xdc
    files: [{TOP}.xdc]
  sdc:
    file_type: SDC
    files: [{TOP}.sdc]

targets:
  default:
    description: The RTL, for a core that depends on this one
    filesets: [rtl]
    toplevel: {TOP}
  lint:
    description: Verilator's lint
    filesets: [rtl]
    toplevel: {TOP}
    flow: lint
    flow_options:
      tool: verilator
      verilator_options: [-Wall]
  synth:
    description: Synthesis alone, since the ports are no pins. It needs --part
    default_tool: vivado
    tools:
      vivado: {{pnr: none}}
    filesets: [rtl, "tool_vivado ? (xdc)", "!tool_vivado ? (sdc)"]
    toplevel: {TOP}
"""
