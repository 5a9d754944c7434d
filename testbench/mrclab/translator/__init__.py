"""Translates a v1model program from BMv2's JSON to C++, and runs it inside the lab: the embedded switch."""

from mrclab.translator.embedded import EmbeddedSwitch, QueuedFrame, SwitchProgram

__all__ = ["EmbeddedSwitch", "QueuedFrame", "SwitchProgram"]
