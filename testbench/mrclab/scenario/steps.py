"""The script of ranks that go through steps of phases."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from mrc_host.collectives import Algorithm, Collective
from mrclab.scenario.graphs.calls import Call
from mrclab.scenario.graphs.graph import end_of
from mrclab.scenario.graphs.script import Kind, Names, Role, Script
from mrclab.scenario.phases import Layout, Phase
from mrclab.scenario.schema.training import Dimension, Pass, Schedule


class Listed(NamedTuple):
    """A row of the results: one collective in all groups of a stage, or a microbatch between two stages."""

    step: int
    number: int
    """Within the step."""
    collective: Collective
    algorithm: Algorithm
    size_bytes: int
    ranks: int
    """Of one group."""


def call_of(phase: Phase) -> Call:
    return Call(
        name=str(phase.collective),
        team="+".join(phase.over),
        algorithm=phase.algorithm,
        root=phase.root,
        weights=phase.weights,
        combines=phase.combines,
    )


class Steps:
    def __init__(self, phases: Sequence[Phase], layout: Layout, steps: int) -> None:
        self.listed: list[Listed] = []
        self._phases, self._layout, self._names = phases, layout, Names()
        self._rows: dict[object, int] = {}
        """Those of the step that is being made."""
        stages = [_Stage(number) for number in range(layout.stages)]
        for self._step in range(steps):
            self._rows.clear()
            for stage in stages:
                self._add_step(stage)
        roles = [stage.role for stage in stages for _ in range(layout.stage_ranks)]
        self.script = Script(roles=roles, names=[*self._names])

    def _add_step(self, stage: "_Stage") -> None:
        once = [(index, each) for index, each in enumerate(self._phases) if not each.in_pass]
        leading = len([*takewhile(lambda each: not each.in_pass, self._phases)])
        for index, phase in once[:leading]:
            self._add_phase(stage, phase, index)
        for way, microbatch in self._turns(stage.number):
            onward = 1 if way is Pass.FORWARD else -1
            self._add_message(stage, Kind.RECEIVE, -onward, way, microbatch)
            for index, phase in enumerate(self._phases):
                if phase.in_pass is way:
                    self._add_phase(stage, phase, index, microbatch)
            self._add_message(stage, Kind.SEND, onward, way, microbatch)
        for index, phase in once[leading:]:
            self._add_phase(stage, phase, index)
        stage.end_step(stage.role.add(Kind.MARK, self._names["step"], tag=self._step + 1))

    def _turns(self, stage: int) -> Iterator[tuple[Pass, int]]:
        """Under 1F1B a stage runs as many forward passes ahead as there are stages behind it."""
        layout, passes = self._layout, {each.in_pass for each in self._phases}
        count = layout.microbatches * (Pass.FORWARD in passes)
        ahead = count if layout.schedule is Schedule.GPIPE else layout.stages - 1 - stage
        for turn in range(count + ahead):
            if turn < count:
                yield Pass.FORWARD, turn
            if turn >= ahead and Pass.BACKWARD in passes:
                yield Pass.BACKWARD, turn - ahead

    def _add_phase(self, stage: "_Stage", phase: Phase, index: int, microbatch: int = 0) -> None:
        role, layout = stage.role, self._layout
        if phase.compute_ps:
            name = f"{phase.in_pass} {microbatch}" if phase.in_pass else "compute"
            stage.follow(role.add(Kind.GPU, self._names[name], phase.compute_ps), blocking=True)
        if phase.collective:
            over = f" over {'+'.join(phase.over)}" * (len(phase.over) < len(Dimension))
            node = role.add_collective(call_of(phase), self._names[phase.collective + over], phase.size_bytes)
            stage.follow(node, blocking=phase.blocking)
            key = index, microbatch, None if Dimension.PIPELINE in phase.over else stage.number
            ranks = layout.group_ranks(phase.over)
            role.rows[node] = self._row(key, phase.collective, phase.algorithm, phase.size_bytes, ranks)

    def _add_message(self, stage: "_Stage", kind: Kind, distance: int, way: Pass, microbatch: int) -> None:
        layout, other = self._layout, stage.number + distance
        if 0 <= other < layout.stages:
            name = self._names[f"{'activations' if way is Pass.FORWARD else 'gradients'} {microbatch}"]
            node = stage.role.add(kind, name, layout.activation_bytes, distance * layout.stage_ranks)
            stage.follow(node, blocking=kind is Kind.RECEIVE)
            key = way, microbatch, min(stage.number, other)
            stage.role.rows[node] = self._row(
                key, Collective.SEND_RECEIVE, Algorithm.RING, layout.activation_bytes, 2
            )

    def _row(self, key: object, collective: Collective, algorithm: Algorithm, size: int, ranks: int) -> int:
        if key not in self._rows:
            self.listed.append(Listed(self._step, len(self._rows), collective, algorithm, size, ranks))
            self._rows[key] = len(self.listed) - 1
        return self._rows[key]


class _Stage:
    def __init__(self, number: int) -> None:
        self.number, self.role = number, Role()
        self._last: int | None = None
        """The next node waits for this one."""
        self._overlapping: list[int] = []

    def follow(self, node: int, *, blocking: bool) -> None:
        if self._last is not None:
            self.role.wait(node, end_of(self._last))
        if blocking:
            self._last = node
        else:
            self._overlapping.append(node)

    def end_step(self, mark: int) -> None:
        while self._overlapping:
            self.role.wait(mark, end_of(self._overlapping.pop()))
        self.follow(mark, blocking=True)
