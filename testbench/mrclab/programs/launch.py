"""From a scenario's program to a process: what is run, and in what environment."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from random import Random

from mrclab.build.cache import OnBuild
from mrclab.errors import InputError, MissingToolError
from mrclab.programs import build
from mrclab.programs.process import Process
from mrclab.results.names import PROGRAM_OUTPUT
from mrclab.scenario import Program, Scenario
from mrclab.scenario.invalid import quoted
from mrclab.scenario.programs import side_address

_FIRST_PID = 5_000_000
"""Beyond any that Linux gives out."""
_ONE_THREAD = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Launcher:
    """Making one checks that every program can be started, and builds what they need."""

    def __init__(self, scenario: Scenario, out: Path, on_build: OnBuild | None) -> None:
        self._seed, self._out, programs = scenario.seed, out.absolute(), scenario.programs()
        self._servers = scenario.servers
        self._numbers = {each: number for number, each in enumerate(programs)}
        self._commands = {each: _command(each) for each in programs}
        self._processes: dict[Program, Process] = {}
        if programs:
            self._runtime = build.runtime(on_build)
        if any(not each.torch for each in programs):
            self._verbs = build.verbs_library(on_build)

    def process_of(self, program: Program) -> Process:
        """It starts now, unless it has been asked for before."""
        if program not in self._processes:
            output = self._out / PROGRAM_OUTPUT(program.group.id, program.host)
            output.parent.mkdir(exist_ok=True)
            libraries = [self._runtime.library] if program.torch else [self._runtime.library, self._verbs]
            environment = self._environment(program)
            libraries += map(Path, environment.pop("LD_PRELOAD", "").replace(":", " ").split())
            self._processes[program] = Process(
                self._runtime.launcher,
                libraries,
                self._commands[program],
                environment,
                program.directory,
                output,
            )
        return self._processes[program]

    def close(self) -> None:
        """No process is left."""
        for process in self._processes.values():
            process.close()

    def _environment(self, program: Program) -> dict[str, str]:
        number = self._numbers[program]
        seed = Random(f"{self._seed}/programs/{number}").getrandbits(63)
        # A rank makes its first call once it has imported PyTorch, which all can then do at once.
        own = {"MRCLAB_PROCESS": f"{_FIRST_PID + number} {seed} {int(not program.torch)}"}
        if program.torch:
            rank, servers = program.hosts.index(program.host), self._servers.divide(program.hosts)
            server = next(each for each in servers if rank in each)
            places = {
                **dict.fromkeys(("RANK", "ROLE_RANK"), rank),
                **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), len(program.hosts)),
                **{"GROUP_RANK": servers.index(server), "GROUP_WORLD_SIZE": len(servers)},
                **{"LOCAL_RANK": server.index(rank), "LOCAL_WORLD_SIZE": len(server)},
                **{"MASTER_ADDR": side_address(program.hosts[0]), "MASTER_PORT": 29500},
                **dict.fromkeys(("PYTHONUNBUFFERED", *_ONE_THREAD), 1),
            }
            own |= {name: str(value) for name, value in places.items()}
            own |= {"TORCHELASTIC_RUN_ID": program.group.id, "CUDA_VISIBLE_DEVICES": ""}
            own["MRCLAB_RANK"] = f"{program.torch.tflops} {seed}"
        return {**os.environ, "PWD": str(program.directory), **dict(program.environment), **own}


def file_of(program: Program) -> Path:
    """Its executable, or a rank's script."""
    where, name = f"{program.group.id} on h{program.host}", program.command[0]
    if not program.directory.is_dir():
        raise InputError(f"{where}: there is no directory {program.directory}")
    beside = program.directory / name
    if program.torch:
        if not beside.is_file():
            raise InputError(f"{program.group.id}: there is no script {beside}")
        return beside
    if found := shutil.which(beside if "/" in name else name, path=dict(program.environment).get("PATH")):
        return Path(found).absolute()
    if "/" in name:
        raise MissingToolError(f"{where}: there is no executable file {beside}")
    hint = f"; for the file beside the scenario, write ./{name}" * beside.is_file()
    raise MissingToolError(f"{where}: there is no {quoted(name)} on PATH{hint}")


def _command(program: Program) -> list[str]:
    file = file_of(program)
    if not program.torch:
        return [str(file), *program.command]
    if not (find_spec("torch") and find_spec("ml_dtypes")):
        raise MissingToolError(
            "A 'torch' entry needs mrclab's extra of that name: scripts/with-env --torch true, or pip "
            "install '.[torch]' in a clone"
        )
    return [sys.executable, sys.executable, "-P", "-m", "mrclab.programs.torch", *program.command]
