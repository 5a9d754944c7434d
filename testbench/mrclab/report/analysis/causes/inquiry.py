"""Hears all suspects of one transfer, and puts them in order."""

from functools import cached_property

from mrclab.report.analysis.causes import endpoints, fabric, idling, neighbours, settings, way_back
from mrclab.report.analysis.causes.evidence import Evidence
from mrclab.report.analysis.causes.finding import Finding, cost_of
from mrclab.report.analysis.views import LOSSES
from mrclab.report.tables import number
from mrclab.results import FlowResult
from mrclab.scenario import Program

SLOW = 1.1
"""A flow that takes less than this times its time alone needs no cause."""
NEGLIGIBLE = 0.02
"""Of a transfer's time. A suspect that cannot have cost more is left out, unless packets were lost."""


class Inquiry(Evidence):
    @property
    def slow(self) -> bool:
        slowdown = getattr(self.transfer.result, "slowdown", None)
        return slowdown is None or slowdown >= SLOW

    @cached_property
    def findings(self) -> list[Finding]:
        """The likeliest cause comes first."""
        if self.transfer.result.start_us is None or not self.paths:
            return []
        least = NEGLIGIBLE * self.transfer.duration_us if self.transfer.result.ok else 0
        found = [each for each in self._suspects() if each.cost_us > least or each.kind == "loss"]
        return sorted(found, key=lambda each: -each.cost_us)

    def _suspects(self) -> list[Finding]:
        """Causes come before their symptoms, which get only the time that is still unexplained."""
        overrun = [*endpoints.overrun(self)]
        if isinstance(
            self.transfer.planned, Program
        ):  # its own pace is unknown, so only what was counted tells
            return [
                *overrun,
                *fabric.bad_links(self),
                *fabric.pauses(self),
                *[*fabric.loss(self)] * (not overrun),
            ]
        hardware = [*endpoints.hardware(self), *overrun]
        bounds = [*hardware, *settings.limits(self)]
        idling_ = [*idling.held_back(self, self.excess_us - cost_of(bounds))]
        queued = neighbours.of_its_qps(self)
        waiting = [*neighbours.own_qp(self, queued, cost_of(hardware))]
        explained_us = cost_of([*hardware, *idling_])
        found = [
            *bounds,
            *idling_,
            *waiting,
            *neighbours.sharing(self, queued, explained_us + max(0, cost_of(waiting) - self.late_us)),
            *fabric.congestion(self, self.excess_us - explained_us - self.timeouts_us),
            *fabric.bad_links(self),
            *fabric.pauses(self),
            *settings.steering(self),
        ]
        loss, destroyed = [*fabric.loss(self)] * (not overrun), len(self.of(*LOSSES)) > 0
        back = [*way_back.dead_way_back(self, self.excess_us - cost_of([*found, *loss * destroyed]))]
        return [*found, *back, *loss * (destroyed or not back), *fabric.queueing(self)]

    @property
    def likely(self) -> Finding | None:
        return self.findings[0] if self.findings and self.slow else None

    @property
    def outcome(self) -> str:
        result = self.transfer.result
        if not result.ok:
            return f"It failed: {result.message or result.status}."
        took = f"It took {number(self.transfer.duration_us)} us"
        if isinstance(result, FlowResult) and result.slowdown:
            took += f", with a slowdown of {result.slowdown:.2f} against an empty fabric"
        if not self.slow:
            return f"{took}, so it was not slow."
        return f"{took}." if self.findings else f"{took}. Nothing that was measured points to a cause."

    @property
    def caveat(self) -> str | None:
        """About the counts."""
        caveats = []
        if (looked_at := len(self.connections)) < (ends := len(self.transfer.connections)):
            caveats.append(
                f"The NICs' counts are those of the {looked_at} most troubled of its {ends:,} QPs."
            )
        if self.run.shares_qps(self.transfer):
            caveats.append("It shares its QPs, so the counts may include other transfers' packets.")
        return " ".join(caveats) or None
