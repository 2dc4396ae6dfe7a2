"""Once a second, copies what the workers know to the metrics and to the group's offsets."""

import asyncio
import time
from contextlib import suppress
from typing import cast
from weakref import WeakKeyDictionary

from tickvane.adapters.kafka.errors import TRANSIENT
from tickvane.app.service.fleet import Fleet
from tickvane.app.service.shared import Shared
from tickvane.engine.engine import Engine
from tickvane.tasks.base import TALLY
from tickvane.tasks.volume.task import VolumeTask
from tickvane.tasks.volume.views import Band
from tickvane.values.messages import REASONS
from tickvane.values.names import STREAM_TASKS

_EVERY_S = 1.0
_BAND_GRACE_MS = 300_000
_BAND_OVERDUE_MS = 60_000
_BAND = ("actual", "forecast", "lower", "upper", "usual")


class Freshness:
    """Tells a current bar from a back-fill's, and from the last one before the market shut.

    That one must leave the gauges soon, or an alert would take it for several bars in a row.
    """

    def __init__(self) -> None:
        self._first_seen: dict[str, tuple[int, float]] = {}

    def is_current(self, symbol: str, band: Band, now_ms: float) -> bool:
        ts, seen = self._first_seen.get(symbol, (band.ts, now_ms))
        seen = seen if ts == band.ts else now_ms
        self._first_seen[symbol] = band.ts, seen
        due = min(seen + _BAND_OVERDUE_MS, band.ts + band.bar_ms + _BAND_GRACE_MS)
        return now_ms < due + band.bar_ms


class Reporter:
    def __init__(self, shared: Shared, fleet: Fleet) -> None:
        self._shared = shared
        self._fleet = fleet
        self._forgotten: WeakKeyDictionary[Engine, int] = WeakKeyDictionary()
        self._freshness = Freshness()
        metrics = shared.metrics
        # Series that exist from the start show their first increase.
        for counter, labels in (
            (metrics.records, STREAM_TASKS),
            (metrics.forecasts, shared.settings.outputs),
            (metrics.rejected, REASONS),
            (metrics.swaps, ("swapped", "refused")),
        ):
            for label in labels:
                counter.labels(label)

    async def measure(self) -> None:
        while True:
            self._measure()
            await asyncio.sleep(_EVERY_S)

    async def follow_offsets(self) -> None:
        while True:
            await asyncio.sleep(_EVERY_S)
            await self.record_offsets()

    async def record_offsets(self) -> None:
        heads = {p: worker.store.head for p, worker in self._fleet.workers.items()}
        offsets = {p: head.published.offset for p, head in heads.items() if head}
        group = self._shared.group
        if group.joined and offsets.items() - group.recorded.items():
            with suppress(*TRANSIENT):
                await group.record(offsets)

    def _measure(self) -> None:
        metrics, sessions = self._shared.metrics, list(self._fleet.sessions())
        engines = [session.engine for session in sessions]
        metrics.partitions.labels("serving").set(len(sessions))
        metrics.partitions.labels("restoring").set(len(self._fleet.workers) - len(sessions))
        metrics.lag.set(sum(max(0, s.reader.end - s.reader.position) for s in sessions))
        metrics.symbols.set(sum(len(engine.symbols.slots) for engine in engines))
        tallies = [engine.take_tallies() for engine in engines]
        for task in self._shared.models.lineups:
            own = [tally[task] for tally in tallies if task in tally]
            total = {field: sum(tally[field] for tally in own) for field in TALLY.names or ()}
            metrics.score(task, total, _EVERY_S)
        metrics.band.clear()
        for engine in engines:
            metrics.forgotten.inc(engine.symbols.forgotten - self._forgotten.get(engine, 0))
            self._forgotten[engine] = engine.symbols.forgotten
            self._bands(engine)

    def _bands(self, engine: Engine) -> None:
        task = cast(VolumeTask | None, engine.tasks.get("volume"))
        for symbol in engine.symbols.slots.keys() & self._shared.settings.watch:
            band = task and task.band(engine.symbols.slots[symbol])
            if band and self._freshness.is_current(symbol, band, time.time() * 1000):
                for kind in _BAND:
                    self._shared.metrics.band.labels(symbol, kind).set(getattr(band, kind))
