"""The engine over a whole file, called as the service calls it over a partition."""

from collections.abc import Iterator, Mapping

from tickvane.engine.engine import Engine
from tickvane.tasks.base import Lineup, Recorder
from tickvane.values.events import Events, Forecasts
from tickvane.values.names import TaskName
from tickvane.values.options import EngineOptions

_BATCH = 16_384


def replay(
    events: Events,
    lineups: Mapping[TaskName, Lineup],
    options: EngineOptions | None = None,
    recorder: Recorder | None = None,
) -> Iterator[Forecasts]:
    """Every forecast that a new service would publish for `events`."""
    return run_through(Engine(lineups, options, recorder), events)


def run_through(engine: Engine, events: Events) -> Iterator[Forecasts]:
    """`replay` on an engine that the caller keeps. The wall clock never acts."""
    for start in range(0, len(events), _BATCH):
        yield from engine.ingest(events[start : start + _BATCH])
        while deferred := engine.drain():
            yield from deferred
