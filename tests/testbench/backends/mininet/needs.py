"""What the Mininet backend needs of the machine, as marks that skip with the reason."""

import pytest

from mrclab.backends.mininet.requirements import obstacle
from mrclab.experiment.options import SwitchKind


def _needs(kind):
    reason = obstacle(kind)
    return pytest.mark.skipif(reason is not None, reason=reason or "")


needs_mininet, needs_bmv2 = _needs(SwitchKind.EMBEDDED), _needs(SwitchKind.BMV2)

EMBEDDED = pytest.param(SwitchKind.EMBEDDED, marks=needs_mininet, id="embedded")
BMV2 = pytest.param(SwitchKind.BMV2, marks=needs_bmv2, id="bmv2")
on_both_switches = pytest.mark.parametrize("kind", [EMBEDDED, BMV2])
