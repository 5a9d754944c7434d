"""`mrclab rtl`. A C compiler judges its header; `python -m mrclab.nic.lint` its Verilog."""

import re
from enum import Enum
from random import Random

import pytest
from amaranth.lib import data
from ruamel.yaml import YAML
from typer.testing import CliRunner

from benchmarks.figure import ROOT
from mrc_rtl.config import PROFILES
from mrc_rtl.export import Source
from mrc_rtl.layouts import queues, registers
from mrc_rtl.layouts.codec import Codec
from mrclab.build.toolchain import toolchain
from mrclab.cli import app
from mrclab.nic.export.header import header
from mrclab.nic.export.page import page
from mrclab.nic.export.register_map import register_map

DEFINED = vars(registers) | vars(queues)
LAYOUTS = {name: each for name, each in DEFINED.items() if isinstance(each, data.StructLayout)} | {
    "SET_ROUTE": registers.ARGUMENTS[registers.Command.SET_ROUTE]
}
ENUMERATIONS = [each for each in DEFINED.values() if isinstance(each, type) and issubclass(each, Enum)]


def rtl(*arguments):
    return CliRunner().invoke(app, ["rtl", *map(str, arguments)])


def printed_by_c(directory, body, language=("-x", "c", "-std=c99"), before=""):
    (directory / "mrc_nic.h").write_text(header(register_map(), "A test"))
    source = directory / "main.c"
    source.write_text(
        f'#include <stdio.h>\n#include "mrc_nic.h"\n{before}\nint main(void) {{\n{body}\nreturn 0;\n}}\n'
    )
    tools, strict = toolchain(), ("-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")
    tools.run([tools.cxx, *language, *strict, source, "-o", directory / "main"])
    return tools.run([directory / "main"]).split()


def test_c_packs_and_unpacks_every_structure_as_the_driver_does(tmp_path):
    random, body, expected = Random(1), [], []
    for name, layout in LAYOUTS.items():
        packed, words = random.getrandbits(layout.size), registers.words(layout)
        body += [f"{{ uint32_t words[MRCNIC_{name}_WORDS] = {{0}};"]
        for field, value in Codec(layout).unpack(packed).items():
            macro = f"MRCNIC_{name}_{field.upper()}"
            width = Codec(layout).unpack((1 << layout.size) - 1)[field].bit_length()
            if width <= 64:
                # All ones first, so that a field which spilled or kept old bits would show.
                body += [f"MRCNIC_SET(words, {macro}, UINT64_MAX); MRCNIC_SET(words, {macro}, {value}ull);"]
                body += [f'printf("%llu ", (unsigned long long)MRCNIC_GET(words, {macro}));']
                expected += [value]
                continue
            for start in range(0, width, 64):
                part = value >> start & (1 << 64) - 1
                body += [f"mrcnic_set(words, {macro}_LSB + {start}, {min(64, width - start)}, {part}ull);"]
        body += ['for (unsigned i = 0; i < sizeof words / 4; i++) printf("%u ", words[i]); }']
        expected += [packed >> 32 * index & 0xFFFFFFFF for index in range(words)]
    assert list(map(int, printed_by_c(tmp_path, "\n".join(body)))) == expected


def test_cpp_finds_every_offset_code_and_constant(tmp_path):
    expected = {"MRCNIC_IDENTITY": registers.IDENTITY, "MRCNIC_WQE_BYTES": queues.WQE_BYTES}
    for kind in ENUMERATIONS:
        stem = "_".join(re.findall("[A-Z][a-z]*", kind.__name__)).upper()
        expected |= {f"MRCNIC_{stem}_{each.name}": each.value for each in kind}
    body = "\n".join(f'printf("%u ", {name});' for name in expected)
    assert list(map(int, printed_by_c(tmp_path, body, ("-x", "c++")))) == list(expected.values())


def test_the_c_of_the_guide_gives_a_command(tmp_path):
    function = re.search(r"```c\n(.*?)```", (ROOT / "docs/integration.md").read_text(), re.DOTALL)[1]
    body = "static uint32_t bar[1024]; open_cq(bar, 3, 5ull << 32, 7);"
    body += 'for (int i = 0; i < 1024; i++) printf("%u ", bar[i]);'
    words = printed_by_c(tmp_path, body, before=function)
    bar = sum(int(word) << 32 * index for index, word in enumerate(words))
    arguments = Codec(registers.CQ_CONTEXT).pack(address=5 << 32, log_entries=7)
    command = Codec(registers.COMMAND).pack(command=registers.Command.OPEN_CQ, index=3)
    assert bar == arguments << 8 * registers.Register.ARGUMENTS | command << 8 * registers.Register.COMMAND


def test_the_page_has_every_name_with_its_remark_and_no_broken_link():
    text = page(register_map(), "A test")
    names = [each.name for kind in ENUMERATIONS for each in kind]
    names += [field for layout in LAYOUTS.values() for field in Codec(layout).unpack(0)]
    assert [name for name in names if f"| `{name}` |" not in text] == []
    assert re.search(r"\| 31:0 \| `key` \| its low bits are the region's index", text)
    headings = [each.lower() for each in re.findall(r"^#+ (.*)", text, re.MULTILINE)]
    assert all(headings.count(link) == 1 for link in re.findall(r"\]\(#(\w+)\)", text))


def test_the_files_are_replaced_only_while_untouched(tmp_path, monkeypatch):
    def modules(design):
        names = ["mrc_nic", *["mrc_spare", "mrc_edited"] * design.config.roce]
        return [Source("", name, f"module {name}; endmodule\n") for name in names]

    monkeypatch.setattr("mrclab.build.design.NicDesign.modules", modules)
    assert rtl("--out", tmp_path, "--set", "roce=true").exit_code == 0
    assert "-period 4.000 " in (tmp_path / "mrc_nic.xdc").read_text()
    (tmp_path / "modules/mrc_edited.sv").write_text("// mine\n")
    (tmp_path / "modules/copy.sv").write_bytes((tmp_path / "modules/mrc_spare.sv").read_bytes())

    assert rtl("--out", tmp_path, "--profile", "fpga", "--set", "qps=4").exit_code == 0
    assert "width=64, ports=2, qps=4," in (tmp_path / "mrc_nic.sv").read_text()
    period_ns = 1e9 / PROFILES["fpga"].clock_hz
    assert f"create_clock -name clk -period {period_ns:.3f} " in (tmp_path / "mrc_nic.sdc").read_text()
    assert {path.name for path in (tmp_path / "modules").iterdir()} == {
        "mrc_nic.sv",
        "mrc_edited.sv",
        "copy.sv",
    }
    filesets = YAML().load(tmp_path / "mrc_nic.core")["filesets"].values()
    assert [name for each in filesets for name in each["files"]] == [
        "modules/mrc_nic.sv",
        "mrc_nic.xdc",
        "mrc_nic.sdc",
    ]

    edited = "/* mine */\n" + (tmp_path / "mrc_nic.h").read_text()
    (tmp_path / "mrc_nic.h").write_text(edited)
    done = rtl("--out", tmp_path)
    assert done.exit_code == 2 and "mrc_nic.h is in the way" in done.stderr
    assert (tmp_path / "mrc_nic.h").read_text() == edited


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--profile", "100"), "did you mean '100g'?"),
        (("--set", "qps=3"), "qps: must be a power of two"),
        (("--set", "qsp=4"), "did you mean 'qps'?"),
    ],
)
def test_bad_options_are_named(tmp_path, options, message):
    done = rtl("--out", tmp_path / "out", *options)
    assert done.exit_code == 2 and message in done.stderr
    assert not (tmp_path / "out").exists()
