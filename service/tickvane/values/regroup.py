"""Picks, joins and groups the rows of `Events`."""

from collections.abc import Sequence

import numpy as np

from tickvane.values.arrays import I64
from tickvane.values.events import Events


def take(events: Events, rows: I64) -> Events:
    symbols = list(map(events.symbols.__getitem__, rows.tolist()))
    columns = {name: column[rows] for name, column in events.columns.items()}
    return Events(events.stream, symbols, events.ts[rows], columns)


def join(parts: Sequence[Events]) -> Events:
    """One after another. There must be at least one."""
    symbols = [symbol for part in parts for symbol in part.symbols]
    columns = {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns}
    return Events(parts[0].stream, symbols, np.concatenate([part.ts for part in parts]), columns)


def rows_by_symbol(events: Events) -> dict[str, I64]:
    """Each symbol's rows in order, and the symbols in the order in which they first appear."""
    codes = {symbol: code for code, symbol in enumerate(dict.fromkeys(events.symbols))}
    coded = np.fromiter(map(codes.__getitem__, events.symbols), np.int64, len(events))
    groups = np.split(np.argsort(coded, kind="stable"), np.cumsum(np.bincount(coded))[:-1])
    return dict(zip(codes, groups, strict=False))
