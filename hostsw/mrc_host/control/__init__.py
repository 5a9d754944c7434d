"""The controller's side of the MRC NIC, in the style of OCP's mrc_ctl.h (docs/verbs.md)."""

from mrc_host.control.controller import Controller
from mrc_host.control.endpoint import EndpointResponse
from mrc_host.control.ev_profile import EvEvent, EvProfile
from mrc_host.control.profile import CcProfile
from mrc_rtl.layouts.registers import EvState

__all__ = ["CcProfile", "Controller", "EndpointResponse", "EvEvent", "EvProfile", "EvState"]
