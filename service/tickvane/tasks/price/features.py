"""The features of one tick, and the running context of its symbol.

Invariants:

- No column has a unit, and each is bounded whatever the quotes hold. Distances are in `scale`:
  recent volatility plus a part of the spread, relative to the mid.
- Running levels are logarithms or have capped steps, so one absurd quote barely moves them.
- A feed without `last` or `cum_volume` has zeros in the columns that need them.
"""

import math
from typing import Any

import numpy as np

from tickvane.tasks.price.sides import SIDE, move_side
from tickvane.values.arrays import F32, kernel

FEATURES = ("mid", "change", "last", "imbalance", "flow", "spread", "volume", "depth")
_NOW = (
    *("micro", "imbalance", "change", "flow", "last", "queue_ratio", "latest_change"),
    *("spread", "usual_spread", "depth", "volume", "rest"),
)
_SIDE = ("cover", "inflow", "drift", "age", "known", "next_size", "next_gap", "third_size")
_AVERAGED = ("change", "last", "imbalance", "flow", "trades", "move", "volume", "depth")
_HALF_LIVES = (4, 20, 100)
CONTEXT = (
    *_NOW,
    *(f"{side}.{name}" for side in ("bid", "ask") for name in _SIDE),
    *(f"{name}.{ticks}" for ticks in _HALF_LIVES for name in _AVERAGED),
)

LEVELS = np.dtype(
    [
        ("bid", SIDE),
        ("ask", SIDE),
        *((name, "f8") for name in ("ticks", "mid", "scale", "variance", "spread", "log_depth")),
        *((name, "f8") for name in ("churn", "trades", "log_volume", "cum_volume", "traded")),
        ("context", "f4", (len(CONTEXT),)),
    ]
)
"""One symbol's running state. `churn` is the usual inflow as a share of the usual depth."""

_BID, _ASK = CONTEXT.index("bid.cover"), CONTEXT.index("ask.cover")
_MEANS = _ASK + len(_SIDE)
_LATEST, _REST = CONTEXT.index("latest_change"), CONTEXT.index("rest")
_RATES = tuple(1 - 0.5 ** (1 / ticks) for ticks in _HALF_LIVES)
_LEVEL_RATE = 1 - 0.5 ** (1 / 150)
_LIMIT = 12.0
_FIRST_TICKS, _FIRST_LIMIT = 10, 0.02
"""Until a symbol has a scale to judge by, its moves and spreads are capped at this."""
_MIN_SCALE = 1e-6
_TRICKLE = 1e-12
"""Keeps a decaying average out of the subnormal range, where arithmetic is slow."""


@kernel
def clip(value: float) -> float:
    return min(max(value, -_LIMIT), _LIMIT)


@kernel
def describe(levels: Any, book: Any, restart: bool, features: F32) -> None:
    """Take in a valid tick. Write its `features`, except for `mid`, and update the context."""
    levels["ticks"] += 1
    rate = max(_LEVEL_RATE, 1.0 / levels["ticks"])
    change, spread = _price(levels, book, restart, rate)
    queue_ratio, depth, flow = _queues(levels, book, restart, rate)
    volume = _volume(levels, book["cum_volume"], restart)
    imbalance = (book["bid_size"] - book["ask_size"]) / (book["bid_size"] + book["ask_size"])
    last = clip((book["last"] / levels["mid"] - 1) / levels["scale"]) if book["last"] > 0 else 0.0
    trades = ((last > 1e-6) - (last < -1e-6)) * (volume + 1) if book["cum_volume"] >= 0 else 0.0
    for column, value in enumerate((0.0, change, last, imbalance, flow, spread, volume, depth)):
        features[column] = value
    context = levels["context"]
    moved = abs(change) > 1e-6
    latest = change if moved or restart else float(context[_LATEST])
    rest = 0.0 if moved or restart else 0.05 + 0.95 * context[_REST]
    usual = levels["spread"] / levels["scale"]
    signed = (0.5 * imbalance * spread, imbalance, change, flow, last, queue_ratio, latest)
    for column, value in enumerate(signed + (spread, usual, depth, volume, rest)):  # noqa: RUF005
        context[column] = value
    column = _MEANS
    for rate in _RATES:
        for value in (change, last, imbalance, flow, trades, abs(change), volume, depth):
            context[column] += rate * (value + _TRICKLE - context[column])
            column += 1


@kernel
def _price(levels: Any, book: Any, restart: bool, rate: float) -> tuple[float, float]:
    """Update the mid and the scale. Return the mid's change and the spread, scaled."""
    mid = 0.5 * (book["bid"] + book["ask"])
    change = 0.0 if restart else mid / levels["mid"] - 1.0
    spread = (book["ask"] - book["bid"]) / mid
    limit = _LIMIT * levels["scale"] if levels["ticks"] > _FIRST_TICKS else _FIRST_LIMIT
    levels["variance"] += rate * ((min(abs(change), limit) + _TRICKLE) ** 2 - levels["variance"])
    levels["spread"] += rate * (min(spread, limit) + _TRICKLE - levels["spread"])
    scale = 2.0 * math.sqrt(levels["variance"]) + 0.25 * levels["spread"] + _MIN_SCALE
    levels["mid"], levels["scale"] = mid, scale
    return clip(change / scale), clip(spread / scale)


@kernel
def _queues(levels: Any, book: Any, restart: bool, rate: float) -> tuple[float, float, float]:
    """Update both sides. Return the log ratio of their sizes, the depth and the order flow."""
    bid, ask = levels["bid"], levels["ask"]
    log_bid, log_ask = math.log(book["bid_size"]), math.log(book["ask_size"])
    move_side(bid, book["bid"], book["bid_size"], log_bid, restart)
    move_side(ask, -book["ask"], book["ask_size"], log_ask, restart)
    log_depth = 0.5 * (log_bid + log_ask)
    levels["log_depth"] += rate * (log_depth - levels["log_depth"])
    usual = math.exp(levels["log_depth"])
    churn = min((abs(bid["inflow"]) + abs(ask["inflow"])) / (2 * usual), _LIMIT)
    levels["churn"] += max(rate, 0.02) * (churn + 1e-3 - levels["churn"])
    log_churn = levels["log_depth"] + math.log(levels["churn"])
    _describe_side(levels, bid, _BID, usual * levels["churn"], log_churn)
    _describe_side(levels, ask, _ASK, usual * levels["churn"], log_churn)
    flow = bid["inflow"] - ask["inflow"]
    depth = clip(log_depth - levels["log_depth"])
    return clip(log_bid - log_ask), depth, flow / (abs(flow) + 2 * usual)


@kernel
def _describe_side(levels: Any, side: Any, column: int, churn: float, log_churn: float) -> None:
    best, second, third, inflow = side["best"], side["behind"][0], side["behind"][1], side["inflow"]
    side["drift"] += 0.1 * (inflow / (abs(inflow) + 2 * churn) + _TRICKLE - side["drift"])
    known = size = gap = third_size = 0.0
    if side["known"]:
        known = 100 / (100.0 + second["age"])
        size = known * clip(second["log_size"] - levels["log_depth"])
        gap = min((best["price"] - second["price"]) / (levels["mid"] * levels["scale"]), 4.0)
    if side["known"] > 1:
        third_size = 100 / (100.0 + third["age"]) * clip(third["log_size"] - levels["log_depth"])
    cover = clip(best["log_size"] - log_churn)
    inflow /= abs(inflow) + side["size"]
    age = best["age"] / (best["age"] + 10.0)
    for value in (cover, inflow, side["drift"], age, known, size, gap, third_size):
        levels["context"][column] = value
        column += 1


@kernel
def _volume(levels: Any, total: float, restart: bool) -> float:
    """What traded since the last tick, from -1 for nothing through 0 for the usual, toward 1.

    A total of zero is a glitch or a new session, and the next total tells which.
    """
    grew = not restart and total > levels["cum_volume"] > 0
    levels["traded"] = total - levels["cum_volume"] if grew else 0.0
    if total > 0:
        levels["cum_volume"] = total
    if not grew:
        return -1.0 if total >= 0 and not restart else 0.0
    levels["trades"] += 1
    excess = math.log(levels["traded"]) - levels["log_volume"]
    rate = max(_LEVEL_RATE, 1.0 / levels["trades"])
    levels["log_volume"] += rate * excess
    excess *= 1 - rate
    return float(excess / (2 + abs(excess)))
