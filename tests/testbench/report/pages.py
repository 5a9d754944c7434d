"""Reads back the data that a page holds for its scripts."""

import base64
import gzip
import json
import re
from dataclasses import replace

import numpy as np

from mrclab.report.analysis.run import Run
from mrclab.results.recording import SPANS


def unpacked(page, attribute):
    return json.loads(gzip.decompress(base64.b64decode(re.search(f'{attribute}="([^"]*)"', page)[1])))


def chart(page, label):
    return unpacked(page, re.escape(f'aria-label="{label}" data-chart'))


def with_spans(run, spans, name="job", **tables):
    """`spans` is an array, or has a host, a name's position, an activity, a start and an end for each."""
    if isinstance(spans, list):
        spans = np.array([(host, 0, *rest) for host, *rest in spans], SPANS)
    recording = replace(run.recording, spans=spans, names=np.array([name]), **tables)
    return Run(run.scenario, replace(run.results, recording=recording))
