"""The part of a host's program that carries out the scenario's actions, through the controller."""

from dataclasses import replace
from functools import partial

from mrc_host.addressing import EvSet
from mrc_host.control import Controller, EvProfile
from mrc_host.verbs import QpAttributes
from mrclab.experiment.agenda import Agenda, whole_ns
from mrclab.scenario import Scenario
from mrclab.scenario.actions import Action
from mrclab.scenario.schema.operations import ActionKind

_OF_PORTS = (ActionKind.DRAIN, ActionKind.RESTORE)


class Operator:
    def __init__(self, host: int, scenario: Scenario, controller: Controller) -> None:
        self._host, self._plan, self._controller = host, scenario.plan, controller
        self._actions = [each for each in scenario.actions if each.host in (None, host)]
        self._profiles: dict[tuple[int, EvSet], EvProfile] = {}
        self._done: list[Action] = []
        # A program may be a controller.
        has_programs = any(each.host == host for each in scenario.programs())
        self._steers = has_programs or any(each.kind not in _OF_PORTS for each in self._actions)
        self.unfinished = len(self._actions)

    def adopt(self, peer: int, attributes: QpAttributes) -> QpAttributes:
        """Give a QP a profile by which its paths can be reached, if any action may need that."""
        evs = attributes.evs
        if not self._steers or attributes.roce or not isinstance(evs, EvSet):
            return attributes
        return replace(attributes, evs=self.profile(peer, evs))

    def profile(self, peer: int, evs: EvSet) -> EvProfile:
        if (peer, evs) not in self._profiles:
            self._profiles[peer, evs] = self._controller.create_ev_profile(evs, min_active=0)
            for action in self._done:
                self._steer(action, peer, evs)
        return self._profiles[peer, evs]

    def profiles(self) -> list[EvProfile]:
        return list(self._profiles.values())

    def begin(self, agenda: Agenda) -> None:
        def opened(since_ns: int) -> None:
            for action in self._actions:
                agenda.at(since_ns + whole_ns(action.at_ps), partial(self._carry_out, action))

        agenda.after(None, opened, lambda: None)

    def _carry_out(self, action: Action) -> None:
        self.unfinished -= 1
        if action.kind in _OF_PORTS:
            assert action.plane is not None
            controller = self._controller
            (controller.disable_port if action.kind is ActionKind.DRAIN else controller.enable_port)(
                action.plane
            )
            return
        self._done.append(action)
        for peer, evs in self._profiles:
            self._steer(action, peer, evs)

    def _steer(self, action: Action, peer: int, evs: EvSet) -> None:
        profile = self._profiles[peer, evs]
        covered = [ev for ev in profile.evs if action.covers(self._plan, (self._host, peer), evs, ev)]
        if action.kind is ActionKind.REBALANCE:
            profile.rebalance()
        elif action.kind is ActionKind.DENY:
            profile.deny(*covered)
        elif action.kind is ActionKind.ALLOW:
            profile.allow(*covered)
        else:
            profile.set_weights(dict.fromkeys(covered, action.weight or 1.0))
