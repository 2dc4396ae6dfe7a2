"""Turns a file's volume into the finished bars that seed a profile.

As on a live partition, a symbol that is quiet while others trade had zero traffic, and a bar in
which the whole file is silent is unknown.
"""

from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np

from tickvane.values.arrays import F64, I64
from tickvane.values.calendars import zone_of
from tickvane.values.errors import TickvaneError
from tickvane.values.events import Events
from tickvane.values.market import DAY_MS, MINUTE_MS, Market, VolumeSettings
from tickvane.values.regroup import join, rows_by_symbol, take


def past_bars(events: Events, settings: VolumeSettings) -> Events:
    """Finished bars as they are, and transactions summed into each symbol's bar length."""
    if events.stream == "quotes":
        raise TickvaneError("--history takes transactions or bars, not a running total")
    finished = np.isfinite(events.columns["bar_ms"])
    parts = [take(events, np.flatnonzero(finished))]
    raw = take(events, np.flatnonzero(~finished))
    minutes, minute_of = np.unique(raw.ts // MINUTE_MS * MINUTE_MS, return_inverse=True)
    grid = cache(lambda market: np.unique(_bar_starts(minutes, market), return_inverse=True))
    for symbol, rows in rows_by_symbol(raw).items():
        market = settings.market(symbol)
        starts, bar_of = grid(market)
        ts, volume = _sums(starts, bar_of[minute_of[rows]], raw.columns["volume"][rows])
        columns = {"volume": volume, "bar_ms": np.full(len(ts), float(market.bar_ms))}
        parts.append(Events("volume", [symbol] * len(ts), ts, columns))
    return join(parts)


def _bar_starts(minutes: I64, market: Market) -> I64:
    """Bars are cut by the local clock."""
    zone, one = ZoneInfo(zone_of(market)), timedelta(milliseconds=1)
    offsets = [datetime.fromtimestamp(ms / 1000, zone).utcoffset() for ms in minutes.tolist()]
    local = minutes + np.array([offset // one if offset else 0 for offset in offsets], np.int64)
    return minutes - local % market.bar_ms


def _sums(starts: I64, bars: I64, amounts: F64) -> tuple[I64, F64]:
    """The total in each of `starts` from the first of `bars` to the last, on days that have any."""
    days = np.unique(starts[bars] // DAY_MS) * DAY_MS
    edges = starts.searchsorted([days, days + DAY_MS]).clip(bars.min(), bars.max() + 1)
    kept = np.concatenate([np.arange(first, end) for first, end in edges.T])
    return starts[kept], np.bincount(kept.searchsorted(bars), amounts, len(kept))
