import ctypes

import pytest

from mrclab.build import conda
from mrclab.build import toolchain as module
from mrclab.build.toolchain import toolchain
from mrclab.errors import LabError, MissingToolError


@pytest.fixture
def forgotten(tmp_path, monkeypatch):
    """The real toolchain; then no memory of it, an empty cache and no network."""
    tools = toolchain()

    def offline(*_, **__):
        raise RuntimeError("no route")

    monkeypatch.setattr(module, "_found", None)
    monkeypatch.setattr(conda, "_install", offline)
    monkeypatch.setenv("MRCLAB_CACHE", str(tmp_path / "cache"))
    return tools


def test_a_library_loads_and_exports_only_its_interface(tmp_path):
    tools = toolchain()
    (tmp_path / "digits.cpp").write_text(
        '#include <string>\nextern "C" int digits(int n) { return std::to_string(n).size(); }'
    )
    (tmp_path / "api.cpp").write_text('extern "C" { int digits(int); int api_call() { return digits(N); } }')
    tools.run([tools.cxx, "-fPIC", "-c", "digits.cpp"], cwd=tmp_path)
    sources = [tmp_path / "api.cpp", tmp_path / "digits.o"]
    tools.compile_library(sources, tmp_path / "api.so", flags=["-DN=12345"], exports=["api_*"])
    library = ctypes.CDLL(str(tmp_path / "api.so"))
    assert library.api_call() == 5
    assert not hasattr(library, "digits")


def test_a_failed_command_shows_the_end_of_its_output(tmp_path):
    (tmp_path / "bad.v").write_text("module bad; assign = ; endmodule")
    with pytest.raises(LabError, match="syntax error"):
        toolchain().run([toolchain().verilator, "--lint-only", "bad.v"], cwd=tmp_path)


def test_a_recent_verilator_on_path_needs_no_install(forgotten, monkeypatch):
    monkeypatch.setenv("PATH", forgotten.env["PATH"])
    assert toolchain().identity == forgotten.identity


def test_an_old_verilator_is_passed_over_and_a_failed_install_says_what_to_do(
    forgotten, tmp_path, monkeypatch
):
    old = tmp_path / "verilator"
    old.write_text(f"#!/bin/sh\necho Verilator 5.006; echo VERILATOR_ROOT = {forgotten.verilator_root}\n")
    old.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{forgotten.env['PATH']}")
    with pytest.raises(MissingToolError, match=r"(?s)no route.*5\.036 or newer on PATH"):
        toolchain()
