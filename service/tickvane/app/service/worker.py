"""The life of one assigned partition: take it, serve it, and take it again after any failure."""

import asyncio
import logging
import random
import time
from contextlib import suppress

from tickvane.adapters.kafka.cluster import Partition
from tickvane.adapters.kafka.errors import TRANSIENT, describe, first_cause, raise_if_permanent
from tickvane.adapters.kafka.store import Head, Position, Store
from tickvane.adapters.kafka.topics import ensure_state_topic
from tickvane.app.service.cadence import SnapshotCadence
from tickvane.app.service.restore import check_input, restore
from tickvane.app.service.session import Session
from tickvane.app.service.shared import Shared
from tickvane.app.service.translator import Translator
from tickvane.engine.engine import Engine
from tickvane.values.errors import StateError, TickvaneError
from tickvane.values.names import Stream

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5.0
_HISTORY_WAIT_S = 30

log = logging.getLogger(__name__)


class Worker:
    """Outlives a rebalance, so that a partition which comes back untouched keeps its state."""

    def __init__(self, shared: Shared, source: Partition, stream: Stream) -> None:
        self.source = source
        self.session: Session | None = None
        self.store = Store(shared.cluster, source)
        self._shared = shared
        self._stream = stream
        self._kept: tuple[Head | None, Engine] | None = None
        self._progress_at = time.monotonic()

    @property
    def progress_at(self) -> float:
        """When it last fetched, restored something, or finished an attempt."""
        return self.session.progress_at if self.session else self._progress_at

    async def run(self, stop: asyncio.Event) -> None:
        """Serve until `stop`. With no session yet it does not look at `stop`: cancel it."""
        pause = _FIRST_PAUSE_S
        while not stop.is_set():
            self._progress()
            began = time.monotonic()
            try:
                self.session = await self._take()
                await self.session.run(stop)
                self._kept = self.store.head, self.session.engine
            except Exception as failure:
                self._survive(first_cause(failure))
            finally:
                self._progress()
                self.session = None
            lasted = time.monotonic() - began > 4 * _LONGEST_PAUSE_S
            pause = _FIRST_PAUSE_S if lasted else min(2 * pause, _LONGEST_PAUSE_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), pause * random.uniform(0.5, 1))

    def _survive(self, error: BaseException) -> None:
        """The one failure path. Raises what no retry can mend."""
        if isinstance(error, StateError):
            command = f"tickvane reset --name {self._shared.settings.name} {error.remedy}".strip()
            raise TickvaneError(
                f"cannot go on with {self.source}: {error}. Undo that, or run `{command}` "
                "with this service's --brokers or --config"
            ) from error
        raise_if_permanent(error, self.source)
        if not isinstance(error, TRANSIENT):
            raise error
        self._shared.metrics.failures.inc()
        log.warning(
            "partition failed", extra={"partition": str(self.source), "reason": describe(error)}
        )

    async def _take(self) -> Session:
        shared, source, store = self._shared, self.source, self.store
        began = time.monotonic()
        partitions = len(await shared.cluster.partitions(source.topic))
        await ensure_state_topic(shared.cluster, store.partition.topic, partitions)
        async with asyncio.timeout(_HISTORY_WAIT_S):
            await shared.history.current.wait()
        group_offset = await shared.group.confirm(source)
        writer = await store.fence()

        translator = Translator(shared, source, self._stream, partitions)
        engine, replayed = shared.models.engine(self._stream), 0
        if head := await store.read_head():
            position = head.published
            await check_input(shared.cluster, source, partitions, head)
            if self._kept and self._kept[0] == head:
                engine = self._kept[1]
            else:
                self._kept = None
                replayed = await restore(
                    shared, source, store, head, engine, translator.decoder, self._progress
                )
        elif group_offset:
            raise StateError(f"it was read up to {group_offset}, but {store.partition} is empty")
        else:
            start, _ = await shared.cluster.bounds(source)
            position = Position(topic=source.topic, partitions=partitions, offset=start)
            store.directory = {}
        self._kept = None

        now = time.monotonic()
        facts = {"offset": position.offset, "replayed": replayed, "seconds": round(now - began, 3)}
        log.info("serving", extra={"partition": str(source), **facts})
        cadence = SnapshotCadence(now, replayed, due=head is None)
        return Session(shared, source, store, writer, engine, translator, position, cadence)

    def _progress(self) -> None:
        self._progress_at = time.monotonic()
