"""Creates .venv, installs the checkout into it, and runs a command there. Needs only the standard library."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin/python"
PIP_ZIPAPP = os.environ.get("MRCLAB_PIP_ZIPAPP", "https://bootstrap.pypa.io/pip/pip.pyz")

EXTRAS = {
    "base": (),
    "docs": ("base",),
    "fpga": ("base",),
    "mininet": ("base",),
    "sweep": ("base",),
    "torch": ("base",),
    "dev": ("base", "docs", "fpga", "mininet", "sweep", "torch"),
}
"""Each with those that it includes."""

MISSING_TOOL = 3
INTERRUPTED = 130


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def create_venv() -> None:
    import venv

    # What is left of an environment whose Python has gone.
    for stale in (*VENV.glob("bin/python*"), *VENV.glob("installed-*")):
        stale.unlink()
    venv.create(VENV, symlinks=True)


def find_pip() -> list[str | Path]:
    """A pip that installs into .venv. Debian's Python comes without ensurepip, and often without pip."""
    own: list[str | Path] = [PYTHON, "-I", "-m", "pip"]
    if succeeds(*own, "--version") or succeeds(PYTHON, "-I", "-m", "ensurepip"):
        return own
    outside: list[str | Path] = [PYTHON.resolve(), "-P", "-m", "pip", "--python", PYTHON]
    if succeeds(*outside, "--version"):
        return outside
    from urllib.request import urlopen

    zipapp = VENV / "pip.pyz"
    print(f"This Python has no pip; fetching {PIP_ZIPAPP}", file=sys.stderr)
    try:
        with urlopen(PIP_ZIPAPP, timeout=60) as response:
            zipapp.write_bytes(response.read())
    except OSError as error:
        raise OSError(f"{error}. Install pip or ensurepip (on Debian: apt install python3-venv)") from error
    return [PYTHON, "-I", zipapp]


def install(extra: str) -> None:
    # An editable install holds the checkout's path, so a checkout that has moved is installed again.
    state = repr((str(ROOT), sys.version_info[:2])).encode() + (ROOT / "pyproject.toml").read_bytes()
    wanted = hashlib.sha256(state).hexdigest()
    stamps = [VENV / f"installed-{name}" for name in (*EXTRAS[extra], extra)]

    def current() -> bool:
        return PYTHON.exists() and stamps[-1].exists() and stamps[-1].read_text() == wanted

    if current():
        return
    VENV.mkdir(exist_ok=True)
    with (VENV / "install.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if current():
            return
        print(f"Installing mrclab and its Python packages into {VENV}", file=sys.stderr)
        if not PYTHON.exists():
            create_venv()
        project = "." if extra == "base" else f".[{extra}]"
        options = ["--quiet", "--disable-pip-version-check", "--editable", project]
        if subprocess.run([*find_pip(), "install", *options], cwd=ROOT, stdout=sys.stderr).returncode:
            raise OSError("pip failed, as it says above. Check the network and try again")
        for stamp in stamps:
            stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    chosen = arguments[:1] in ([f"--{extra}"] for extra in EXTRAS if extra != "base")
    command = arguments[chosen:] or ["true"]
    try:
        install(arguments[0].removeprefix("--") if chosen else "base")
        os.environ["VIRTUAL_ENV"] = str(VENV)
        os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        os.execvp(command[0], command)
    except OSError as error:
        print(f"error: cannot run {command[0]} in {VENV}: {error}", file=sys.stderr)
        return MISSING_TOOL
    except KeyboardInterrupt:
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
