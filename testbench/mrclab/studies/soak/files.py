"""A drawn entry holds the text of its trace, where a scenario names a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mrclab.scenario import Scenario, parse
from mrclab.studies.soak.healthy import Data


def with_files(data: Data, store: Callable[[str], str]) -> Data:
    """`store` puts a text in a file, and names that."""
    traffic = [
        each | {"trace": store(each["trace"])} if "trace" in each else each for each in data["traffic"]
    ]
    return data | {"traffic": traffic}


@contextmanager
def parsed(data: Data) -> Iterator[Scenario]:
    """It can be run until the block ends."""
    with TemporaryDirectory(prefix="mrclab-soak-") as directory:

        def store(text: str) -> str:
            (path := Path(directory, "trace.goal")).write_text(text)
            return str(path)

        yield parse(with_files(data, store))
