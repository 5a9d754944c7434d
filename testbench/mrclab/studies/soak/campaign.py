"""Runs a range of a seed's scenarios, and keeps a file for each that fails."""

import io
import tempfile
from collections import Counter, deque
from collections.abc import Generator
from contextlib import closing
from itertools import count, islice
from pathlib import Path

from ruamel.yaml import YAML

from mrclab.errors import InputError, shortage
from mrclab.progress import Counting
from mrclab.results.output import write_whole
from mrclab.studies.pool import Died, Pool
from mrclab.studies.soak import trial
from mrclab.studies.soak.draw import draw
from mrclab.studies.soak.files import with_files
from mrclab.studies.soak.trial import Trial, try_one

_ENOUGH_FOR_ALL_NICS = 50
_NO_WRAPPING = 1000
_AHEAD = 16
"""Scenarios handed out for each worker, so that a slow one does not hold the others up."""


def trials_of(seed: int, numbers: range, jobs: int) -> Generator[Trial, None, None]:
    """In the order of their numbers. One job runs in this process."""
    if min(jobs, len(numbers)) == 1:
        yield from (try_one(seed, number) for number in numbers)
        return
    with Pool(jobs, reuse=True, retries=1) as pool:
        futures = (pool.submit(try_one, seed, number) for number in numbers)
        ahead = deque(islice(futures, _AHEAD * jobs))
        for number in numbers:
            try:
                yield ahead.popleft().result()
            except Died as error:
                yield Trial(number, [str(error)], broke=True)
            ahead.extend(islice(futures, 1))


class Campaign:
    def __init__(self, seed: int, numbers: range, out: Path, *, keep: bool = False) -> None:
        """With `keep`, the scenarios that pass are written too."""
        self.seed, self.numbers, self.out = seed, numbers, out
        self.done = 0
        """These are the first of `numbers`, however many workers there are."""
        self.failures: list[tuple[Trial, Path]] = []
        self.drawn: Counter[str] = Counter()
        self.fired_in: Counter[str] = Counter()
        self.fired: Counter[str] = Counter()
        self._keep = keep
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None

    def run(self, jobs: int, progress: Counting) -> None:
        """However it ends, all that has been counted and written stands."""
        trial.build(self.seed, self.numbers[:_ENOUGH_FOR_ALL_NICS], progress.building)
        with closing(trials_of(self.seed, self.numbers, jobs)) as trials:
            for each in trials:
                if each.broke and (named := shortage(each.reasons[0])):
                    raise named  # no finding, and the next scenario would fare no better
                if each.reasons:
                    path = self._write(each.number, each.reasons)
                    self.failures.append((each, path))
                    progress.say(f"{path}: {each.reasons[0]}")
                elif self._keep:
                    self._write(each.number, [])
                self.drawn.update(each.fired.keys())
                self.fired_in.update(name for name, times in each.fired.items() if times)
                self.fired.update(each.fired)
                self.done += 1
                progress.counting(self.done, len(self.numbers), f"scenarios, {len(self.failures):,} failed")

    def _write(self, number: int, reasons: list[str]) -> Path:
        text = io.StringIO()
        for line in (f"Scenario {number} of mrclab soak --seed {self.seed}.", *reasons):
            text.write(f"# {' '.join(line.split())}\n")
        yaml = YAML(typ="safe", pure=True)
        yaml.width, yaml.representer.sort_base_mapping_type_on_output = _NO_WRAPPING, False
        yaml.representer.ignore_aliases = lambda _: True  # each entry can then be deleted alone
        data = with_files(draw(self.seed, number), lambda trace: self._store(number, "goal", trace).name)
        yaml.dump(data, text)
        return self._store(number, "yaml", text.getvalue())

    def _store(self, number: int, suffix: str, text: str) -> Path:
        """A file of that name with other contents may be someone's work, so the next name is taken."""
        try:
            for copy in count(1):
                path = self.out / f"seed{self.seed}-{number}{f'.{copy}' * (copy > 1)}.{suffix}"
                if not path.exists():
                    write_whole(path, text.encode())
                if path.is_file() and path.read_bytes() == text.encode():
                    break
        except OSError as error:
            raise InputError(f"Cannot write scenario {number} to {self.out}: {error.strerror}") from None
        return path
