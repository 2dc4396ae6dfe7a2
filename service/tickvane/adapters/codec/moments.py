"""Times sent as text, read quickly enough for a live topic.

`adapters.times` defines what a text means, but it is built for whole files and costs milliseconds
a call. The spellings that feeds use most are read here, with the same result, and the rest are
remembered, since a feed's symbols share their times.
"""

import re
from datetime import UTC, datetime, timedelta
from itertools import compress
from zoneinfo import ZoneInfo

import numpy as np

from tickvane.values import timestamps
from tickvane.values.arrays import I64
from tickvane.values.mapping import FeedMapping

_ISO = re.compile(
    r"20\d\d-\d\d-\d\d[T ](?:[01]\d|2[0-3]):\d\d:[0-5]\d(?:\.\d+)?(?:Z|[+-][01]\d:?[0-5]\d)?",
    re.ASCII,
)
_WHOLE = re.compile(r"[1-8]\d{9}(?:\d{3}){0,3}", re.ASCII)
_FRACTIONAL = re.compile(r"[1-8]\d{9}\.\d+", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_REMEMBERED = 4096
_LONGEST = 100


class TextTimes:
    """Reads the times of one feed."""

    def __init__(self, mapping: FeedMapping) -> None:
        self._mapping = mapping
        self._zone = ZoneInfo(mapping.zone or "UTC")
        self._known: dict[str, int] = {"": timestamps.MISSING}
        self._spellings = (_ISO, self._iso), (_WHOLE, self._whole), (_FRACTIONAL, self._fractional)

    def read(self, texts: list[str]) -> I64:
        """Epoch milliseconds, or a mark from `values.timestamps`, for each text."""
        ts, rows = np.empty(len(texts), np.int64), np.arange(len(texts))
        for pattern, convert in self._spellings:
            hits = np.fromiter(map(bool, map(pattern.fullmatch, texts)), np.bool_, len(texts))
            count = np.count_nonzero(hits)
            if count == len(texts):
                ts[rows] = convert(texts)
                return ts
            if count:
                ts[rows[hits]] = convert(list(compress(texts, hits.tolist())))
                rows, texts = rows[~hits], list(compress(texts, (~hits).tolist()))
        ts[rows] = self._other(texts)
        return ts

    def _iso(self, texts: list[str]) -> I64:
        return np.fromiter(map(self._moment, texts), np.int64, len(texts))

    def _moment(self, text: str) -> int:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return timestamps.UNREADABLE
        if moment.tzinfo is not None:
            return (moment - _EPOCH) // _MILLISECOND
        offset = self._zone.utcoffset(moment)
        if offset != self._zone.utcoffset(moment.replace(fold=1)):
            return timestamps.CLOCK_CHANGE
        return (datetime.combine(moment, moment.time(), self._zone) - _EPOCH) // _MILLISECOND

    def _whole(self, texts: list[str]) -> I64:
        return timestamps.from_numbers(np.array(texts, np.int64), self._mapping.ts_unit)

    def _fractional(self, texts: list[str]) -> I64:
        return timestamps.from_numbers(np.array(texts, np.float64), self._mapping.ts_unit)

    def _other(self, texts: list[str]) -> list[int]:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        new = [text for text in set(texts).difference(self._known) if len(text) <= _LONGEST]
        if new:
            # Polars takes long to import, and most feeds never need it.
            from tickvane.adapters.times import from_text

            self._known.update(zip(new, from_text(new, self._mapping).tolist(), strict=True))
        return [self._known.get(text, timestamps.UNREADABLE) for text in texts]
