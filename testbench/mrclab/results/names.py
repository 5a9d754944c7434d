"""The names of the files that runs and sweeps write (docs/results-format.md)."""

RESULTS = "results.json"
TELEMETRY = "telemetry.npz"
REPORT = "report.html"
CHARTS = "report-charts.js"
SWEEP = "sweep.csv"
POINT = "point.json"

# Each of these takes a host's number, or ANY_HOST to make a pattern.
CAPTURE, WAVES, ENDPOINT_LOG = "h{}.pcapng".format, "h{}.fst".format, "h{}.log".format
PROGRAM_OUTPUT = "programs/{}.h{}".format
"""It takes an entry's id first, and is followed by `.out` or `.err`."""
ANY_HOST = "[0-9]*"
CUT_CAPTURES = f"{CAPTURE(ANY_HOST)}.cut"
"""How the kernel marks one that has met a full disk."""
