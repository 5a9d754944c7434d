import pytest

from mrclab.cluster import Cluster
from tests.hostsw.pair import FABRIC, Pair


@pytest.fixture
def pair():
    with Cluster(fabric=FABRIC) as cluster:
        yield Pair(cluster)
