"""Publishes each forecast, keeps it until its label matures, then learns from the label.

Ticks are handled in order, so a forecast uses exactly the labels that had matured by its tick.
A restart or an invalid tick voids every pending label.
"""

from typing import Any

import numpy as np

from tickvane.tasks.bounds import BOUNDS, track, widths
from tickvane.tasks.price.correction import CORRECTION, TERMS, corrected, learn
from tickvane.values.arrays import F32, F64, I64, Mask, Rows, kernel

LABEL = np.dtype([("slot", "i8"), ("ts", "i8"), ("known_at", "i8"), ("outcome", "f8")])
"""A matured label. `outcome` is the mean mid of the horizon relative to the tick's, less one."""

_PENDING = np.dtype(
    [("ts", "i8"), ("terms", "f4", (TERMS,))]
    + [(name, "f4") for name in ("scale", "centre", "below", "above", "shadow")],
    align=True,
)
"""A recent tick. `scale` is zero unless it was forecast; the other figures are in that scale."""
_BOUNDS_RATE = 0.01
_MAX_OUTPUT = 1e12
"""In the scaled unit. Anything larger is a failure of the model, like NaN."""


def outcome_type(horizon: int) -> np.dtype[Any]:
    return np.dtype(
        [
            ("length", "i8"),
            ("bounds", *BOUNDS),
            ("correction", CORRECTION),
            ("mids", "f8", (horizon,)),
            ("pending", _PENDING, (horizon,)),
        ]
    )


@kernel
def publish(
    states: Rows,
    dirty: Mask,
    ticks: Rows,
    scales: F64,
    context: F32,
    output: F64,
    shadow: F64,
    correct: bool,
    trust: float,
    labels: Rows,
    tally: Rows,
) -> tuple[I64, F64, int]:
    """Return the forecasts' slot, ts and row, their mid, change, lower and upper, and a count.

    `scales`, `context`, `output` and `shadow` have a row for each tick that may publish. `shadow`
    may be empty. The count is of the matured labels written to `labels`, unless that is empty.
    """
    keys = np.empty((3, len(output)), np.int64)
    values = np.empty((4, len(output)))
    row = count = matured = 0
    for i in range(len(ticks)):
        tick = ticks[i]
        state = states[tick["slot"]]
        dirty[tick["slot"]] = True
        if tick["restart"] or not tick["valid"]:
            state["length"] = 0
        if not tick["valid"]:
            continue
        horizon = len(state["mids"])
        mid = 0.5 * (tick["book"]["bid"] + tick["book"]["ask"])
        at = 0
        for _ in range(tick["repeats"]):
            at = state["length"] % horizon
            pending = state["pending"][at]
            start, state["mids"][at] = state["mids"][at], mid
            if state["length"] >= horizon and pending["scale"] > 0:
                outcome = _mature(state, at, start, trust, tally[0], len(shadow) > 0)
                if len(labels):
                    label = labels[matured]
                    label["slot"], label["ts"] = tick["slot"], pending["ts"]
                    label["known_at"], label["outcome"] = tick["known_at"], outcome
                    matured += 1
            pending["scale"] = 0
            state["length"] += 1
        if not tick["publish"]:
            continue
        if abs(output[row]) < _MAX_OUTPUT:
            pending = state["pending"][at]
            terms = pending["terms"]
            terms[0] = output[row]
            for j in range(1, TERMS):
                terms[j] = context[row, j - 1]
            centre = corrected(state["correction"], terms, trust) if correct else output[row]
            below, above = widths(state["bounds"])
            pending["ts"], pending["scale"] = tick["book"]["ts"], scales[row]
            pending["centre"], pending["below"], pending["above"] = centre, below, above
            pending["shadow"] = shadow[row] if len(shadow) and abs(shadow[row]) < _MAX_OUTPUT else 0
            unit = mid * scales[row]
            keys[0, count], keys[1, count], keys[2, count] = tick["slot"], pending["ts"], row
            values[0, count], values[1, count] = mid, centre * unit
            values[2, count], values[3, count] = (centre - below) * unit, (centre + above) * unit
            count += 1
        else:
            tally[0]["model_failures"] += 1
        row += 1
    return keys[:, :count], values[:, :count], matured


@kernel
def _mature(state: Any, at: int, start: float, trust: float, tally: Any, shadowed: bool) -> float:
    """Score and learn from the forecast at `at`, made when the mid was `start`."""
    pending, mids = state["pending"][at], state["mids"]
    total = 0.0
    for j in range(len(mids)):
        total += mids[j] - start
    outcome = total / (len(mids) * start)
    scale = float(pending["scale"])
    label = outcome / scale
    error = label - pending["centre"]
    track(state["bounds"], error, pending["below"], pending["above"], _BOUNDS_RATE)
    learn(state["correction"], pending["terms"], label, trust)
    tally["scored"] += 1
    tally["covered"] += -pending["below"] <= error <= pending["above"]
    tally["error"] += (error * scale) ** 2
    tally["baseline_error"] += outcome**2
    tally["raw_error"] += (outcome - pending["terms"][0] * scale) ** 2
    if shadowed:
        tally["shadow_error"] += (outcome - pending["shadow"] * scale) ** 2
    return outcome
