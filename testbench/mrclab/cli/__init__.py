"""The command line. Each module adds its command, and imports what that needs only when it runs, so that
`--help` is quick.
"""

import gc
import os
import sys
from importlib import import_module
from pkgutil import iter_modules

from mrclab.cli import streams
from mrclab.cli.root import app, complain, unwrap_help
from mrclab.errors import InputError
from mrclab.experiment.interruption import ctrl_c

__all__ = ["app", "main"]
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Nearly all that a run makes lasts to its end, so Python's 700 would search it again and again in vain."""

for _module in sorted(iter_modules(__path__), key=lambda module: module.name != "run"):
    import_module(f"{__name__}.{_module.name}")
unwrap_help(app)


def main() -> None:
    # NumPy would start a thread for each core, which nothing here uses and a limit on threads may refuse.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    streams.install()
    ctrl_c.include_termination()
    try:
        app(prog_name="mrclab")
    finally:
        gc.freeze()  # or Python searches it once more as it exits
        try:
            streams.check_output()
        except InputError as error:
            sys.exit(complain(error))
