"""Runs drawn cases, and holds their times against the fluid bound, htsim's, and those with a dead part."""

from collections.abc import Collection, Iterator, Sequence
from statistics import mean, median

from benchmarks.drawn.bound import bound_us
from benchmarks.drawn.case import Case
from benchmarks.drawn.degraded import draw_degraded
from benchmarks.drawn.families import FAMILIES, draw
from benchmarks.drawn.htsim import PROGRAM, htsim_us
from benchmarks.figure import Figure, at_most, run
from mrc_host.congestion import Rule
from mrc_rtl.layouts.registers import Counter
from mrclab.results import Results

SEEDS = (1,)


def drawn(seeds: Sequence[int] = SEEDS, families: Collection[str] = FAMILIES) -> Iterator[Figure]:
    over_bound, over_htsim = [], []
    for seed in seeds:
        for case in draw(seed, families):
            results = _run(case, seed)
            over_bound.append(results.finish_us / bound_us(case))
            words = [f"{results.finish_us:.1f} us", f"{over_bound[-1]:.3f} x bound"]
            if (theirs := htsim_us(case)) is not None:
                over_htsim.append(results.finish_us / theirs)
                words.append(f"{over_htsim[-1]:.3f} x htsim")
            yield Figure(f"seed {seed}, {case.name}", ", ".join(words + _troubles(results)))

    yield from _spread("the fluid bound", over_bound, middle=1.08, worst=1.25)
    if over_htsim:
        yield from _spread("htsim's", over_htsim, middle=1.04, worst=1.15)
    else:
        yield Figure("time over htsim's", f"needs {PROGRAM} on PATH, and a case of one plane without faults")


def degraded(seeds: Sequence[int] = SEEDS) -> Iterator[Figure]:
    ratios = []
    for seed in seeds:
        for case in draw_degraded(seed):
            results, dead = _run(case, seed), _run(case.dead, seed)
            ratios.append(results.finish_us / dead.finish_us)
            [fault], planes = case.scenario["faults"], case.scenario["fabric"]["planes"]
            degree = fault.get("rate") or fault["probability"]
            what = f"seed {seed}, {case.name} ({degree}, planes {planes}, flows {len(results.flows)})"
            words = [f"{results.finish_us:.1f} us", f"{ratios[-1]:.3f} x dead"]
            yield Figure(what, ", ".join(words + _troubles(results)))
    yield at_most(f"time over that with the part dead, worst of {len(ratios)}", max(ratios), 1.05, "{:.3f}")


def rules(seeds: Sequence[int] = SEEDS, families: Collection[str] = FAMILIES) -> Iterator[Figure]:
    """What each of NSCC's own rules is worth. A rule that is worth nothing should go."""
    cases = [(case, seed, bound_us(case)) for seed in seeds for case in draw(seed, families)]
    choices = {"all": list(Rule)} | {
        f"without {rule}": [each for each in Rule if each is not rule] for rule in Rule
    }
    choices["none"] = []
    for name, chosen in choices.items():
        ratios, resent = [], 0
        for case, seed, bound in cases:
            transport = case.scenario.get("transport", {}) | {"rules": list(map(str, chosen))}
            results = _run(Case(case.name, case.scenario | {"transport": transport}), seed)
            ratios.append(results.finish_us / bound)
            resent += results.totals.retransmits or 0
        spread = f"median {median(ratios):.3f}, mean {mean(ratios):.3f} and worst {max(ratios):.3f} x bound"
        yield Figure(name, f"{spread}; {resent:,} resent")


def _run(case: Case, seed: int) -> Results:
    try:
        return run(case.scenario, threads=1)
    except RuntimeError as error:
        error.add_note(f"The case is {case.name} of seed {seed}.")
        raise


def _troubles(results: Results) -> list[str]:
    timeouts = sum(each.timeouts or 0 for each in results.flows)
    words = [f"{results.totals.retransmits} resent", f"{timeouts} timeouts"]
    if not results.faults:
        bad = sum(counters.get(Counter.EVS_ASSUMED_BAD.name.lower(), 0) for counters in results.nics.values())
        words.append(f"{bad} EVs assumed bad")
    return words


def _spread(reference: str, ratios: list[float], *, middle: float, worst: float) -> Iterator[Figure]:
    yield at_most(f"time over {reference}, median of {len(ratios)}", median(ratios), middle, "{:.3f}")
    yield at_most(f"time over {reference}, worst of {len(ratios)}", max(ratios), worst, "{:.3f}")
