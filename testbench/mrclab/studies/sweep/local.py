"""Runs points on this machine. They are reached through pipes, so no other user can hand in work."""

from collections.abc import Sequence
from concurrent.futures import as_completed
from pathlib import Path

from mrclab.errors import InputError, LabError
from mrclab.studies.pool import Pool
from mrclab.studies.sweep.outcome import CHANGED, Broken, Keep, Refused
from mrclab.studies.sweep.parcel import Parcel
from mrclab.studies.sweep.task import prepare, refusal, run_point


def run_here(parcels: Sequence[Parcel], keep: Keep, *, workers: int, scratch: Path) -> None:
    with Pool(workers, prepare=prepare, retries=1, scratch=scratch) as pool:
        futures = {pool.submit(run_point, parcel): parcel for parcel in parcels}
        for future in as_completed(futures):
            parcel = futures.pop(future)
            try:
                outcome = future.result()
            except LabError as error:
                outcome = refusal(parcel.sources) or Broken(str(error), error.exit_status)
            if isinstance(outcome, Refused):
                raise InputError(CHANGED)
            keep(parcel, outcome)
