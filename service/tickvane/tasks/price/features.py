"""Each symbol's window of ticks and running averages, and the model inputs made from them.

Invariants:

- `features` and `context` have no units, and are bounded whatever the quotes hold. Distances
  are in `scale`: recent volatility plus a part of the spread, relative to the mid.
- A feed without `last` or `cum_volume` has zeros in the columns that need them.
- A restart empties the window and keeps the running averages.
"""

import math
from typing import Any

import numpy as np

from tickvane.values.arrays import F32, F64, Mask, Rows, kernel

FEATURES = ("mid", "change", "last", "imbalance", "flow", "spread", "volume", "depth")
RAW = ("bid", "ask", "bid_size", "ask_size", "last", "volume")
_AVERAGED = ("change", "last", "imbalance", "flow", "signed_volume", "move", "volume", "depth")
_HALF_LIVES = (4, 20, 100)
CONTEXT = (
    *("micro", "change", "flow", "last", "imbalance", "queue_ratio", "spread", "depth", "volume"),
    *(f"{name}_{ticks}" for ticks in _HALF_LIVES for name in _AVERAGED),
)

_RATES = tuple(1 - 0.5 ** (1 / ticks) for ticks in _HALF_LIVES)
_LEVEL_RATE = 1 - 0.5 ** (1 / 150)
_FEATURES, _SIGNALS, _MEANS = len(FEATURES), len(_AVERAGED), len(_AVERAGED) * len(_HALF_LIVES)
_LIMIT = 12.0
_MIN_SCALE = 1e-6


def window_type(window: int) -> np.dtype[Any]:
    levels = ("mid", "scale", "variance", "spread", "log_depth", "volume", "cum_volume", "seen")
    return np.dtype(
        [(name, "f8") for name in levels]
        + [("length", "i8"), ("mids", "f8", (window,)), ("raw", "f8", (window, len(RAW)))]
        + [("features", "f4", (window, _FEATURES)), ("context", "f4", (len(CONTEXT),))],
        align=True,
    )


@kernel
def observe(
    windows: Rows, dirty: Mask, ticks: Rows, due: F64, features: F32, context: F32, raw: F64
) -> int:
    """Take in `ticks`, fill a row of the outputs for each one to forecast, and return how many.

    `due` gets their mids and scales.
    A tick without a full window loses its `publish` flag. An empty `raw` is left alone.
    """
    count = 0
    window = features.shape[1]
    for i in range(len(ticks)):
        tick = ticks[i]
        state = windows[tick["slot"]]
        dirty[tick["slot"]] = True
        if tick["restart"] or not tick["valid"]:
            state["length"] = 0
        if tick["valid"]:
            for _ in range(tick["repeats"]):
                _push(state, tick["book"])
        if state["length"] < window:
            tick["publish"] = False
        if not tick["publish"]:
            continue
        due[0, count], due[1, count] = state["mid"], state["scale"]
        per_price = 1.0 / (state["mid"] * state["scale"])
        at = state["length"] % window
        for step in range(window):
            for column in range(_FEATURES):
                features[count, step, column] = state["features"][at, column]
            features[count, step, 0] = _clip((state["mids"][at] - state["mid"]) * per_price)
            if len(raw):
                for column in range(raw.shape[2]):
                    raw[count, step, column] = state["raw"][at, column]
            at = at + 1 if at + 1 < window else 0
        for column in range(len(state["context"])):
            context[count, column] = state["context"][column]
        count += 1
    return count


@kernel
def _clip(value: float) -> float:
    return min(max(value, -_LIMIT), _LIMIT)


@kernel
def _push(state: Any, book: Any) -> None:
    window = len(state["mids"])
    at = state["length"] % window
    raw, before = state["raw"][at], state["raw"][at - 1]
    bid, ask, bid_size, ask_size = book["bid"], book["ask"], book["bid_size"], book["ask_size"]
    mid = 0.5 * (bid + ask)
    change = flow = traded = 0.0
    if state["length"]:
        change = mid / state["mid"] - 1.0
        flow = (bid >= before[0]) * bid_size - (bid <= before[0]) * before[2]
        flow -= (ask <= before[1]) * ask_size - (ask >= before[1]) * before[3]
        if book["cum_volume"] > state["cum_volume"] > 0:
            traded = min(book["cum_volume"] - state["cum_volume"], 1e30)
    if book["cum_volume"] > 0:
        state["cum_volume"] = book["cum_volume"]
    last = book["last"] if 0 < book["last"] < 1e30 else mid
    spread = (ask - bid) / mid
    state["seen"] += 1
    rate = max(_LEVEL_RATE, 1.0 / state["seen"])
    limit = _LIMIT * state["scale"] if state["seen"] > 10 else 0.05
    state["variance"] += rate * (min(change * change, limit * limit) + 1e-20 - state["variance"])
    state["spread"] += rate * (min(spread, limit) + 1e-20 - state["spread"])
    scale = 2.0 * math.sqrt(state["variance"]) + 0.25 * state["spread"] + _MIN_SCALE
    log_bid, log_ask = math.log(bid_size), math.log(ask_size)
    depth = 0.5 * (log_bid + log_ask) - state["log_depth"]
    state["log_depth"] += rate * depth
    depth = _clip(depth * (1 - rate))
    volume = 0.0
    if book["cum_volume"] >= 0 and state["length"]:
        capped = min(traded, 50 * state["volume"]) if state["volume"] > 1e-25 else traded
        state["volume"] += rate * (capped + 1e-30 - state["volume"])
        volume = 3 * traded / (traded + state["volume"]) - 1
    flow /= abs(flow) + 2 * math.exp(state["log_depth"])
    imbalance = (bid_size - ask_size) / (bid_size + ask_size)
    change, spread = _clip(change / scale), _clip(spread / scale)
    off = _clip((last - mid) / (mid * scale))
    side = (off > 0) - (off < 0)
    signed = side * (volume + 1) if book["cum_volume"] >= 0 else 0.0
    state["mid"], state["scale"], state["mids"][at] = mid, scale, mid
    state["length"] += 1
    raw[0], raw[1], raw[2], raw[3], raw[4], raw[5] = bid, ask, bid_size, ask_size, last, traded
    row, context = state["features"][at], state["context"]
    for column, value in enumerate((0.0, change, off, imbalance, flow, spread, volume, depth)):
        row[column] = value
    ratio = _clip(log_bid - log_ask)
    now = (0.5 * imbalance * spread, change, flow, off, imbalance, ratio, spread, depth, volume)
    for column, value in enumerate(now):
        context[column] = value
    column = len(now)
    for rate in _RATES:
        for value in (change, off, imbalance, flow, signed, abs(change), volume, depth):
            context[column] += rate * (value + 1e-12 - context[column])
            column += 1
