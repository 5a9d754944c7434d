import pytest

from mrclab.kernel import Kernel


@pytest.fixture
def kernel():
    with Kernel() as kernel:
        yield kernel
