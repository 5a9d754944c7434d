"""Someone else's NIC in a host's place, with ours as its peers (docs/cocotb.md).

`guest` is that host's part in an experiment, and `parameters` what it is told. `kit` attaches a design under
cocotb, and `endpoint` a program under Mininet.
"""

from mrclab.foreign.kit import Attachment, attach
from mrclab.foreign.parameters import Connection, Flow

__all__ = ["Attachment", "Connection", "Flow", "attach"]
