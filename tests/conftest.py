import pytest

from tests.kafka_fixture import brokers, name  # noqa: F401
from tickvane_loadtest.faults.rig import Rig


@pytest.fixture
def rig(brokers, name):  # noqa: F811
    """A service name on real Kafka. A short session timeout keeps restarts quick."""
    with Rig(brokers, name, session_timeout_ms=2000) as rig:
        yield rig
