"""librdkafka's in-process broker. It speaks Kafka's protocol on loopback, and needs no Java.

It keeps the last 5 MB of each partition, in memory, and neither compacts nor hides open
transactions. That suits a demonstration, and proves nothing about delivery.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

POLL_MS = 50
"""This broker does not answer a waiting fetch when data arrives, so a fetch must not wait long."""


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its address. The broker lives as long as the client that owns it."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    (broker,) = owner.list_topics(timeout=30).brokers.values()
    yield f"{broker.host}:{broker.port}"
