"""The names of the default model's inputs. `docs/price.md` says what each one means."""

FEATURES = ("mid", "change", "last", "imbalance", "flow", "spread", "volume", "depth")
"""Of each tick in the window."""

NOW = (
    *("micro", "imbalance", "change", "flow", "last", "queue_ratio", "queue_gap"),
    *("spread", "usual_spread", "depth", "volume", "rest", "calm"),
)
EACH_SIDE = (
    *("cover", "inflow", "drift", "age", "known", "next_size", "next_gap", "third_size"),
    *("taken", "refill", "round", "to_round"),
)
AVERAGED = (
    *("change", "micro_change", "last", "imbalance", "queue_ratio", "flow", "push", "trades"),
    *("move", "volume", "depth"),
)
ANCHORS = ("vwap", "high", "low")
HALF_LIVES = (4, 20, 100)
"""In ticks, of `AVERAGED` and `ANCHORS`."""
HABITS = (
    *("change.slow", "queue_ratio.slow", "moving", "lopsided", "swing.4", "swing.20"),
    *("follows.change", "follows.change.4", "follows.change.20"),
    *("follows.imbalance", "follows.flow", "follows.last"),
)

CONTEXT = (
    *NOW,
    *(f"{side}.{name}" for side in ("bid", "ask") for name in EACH_SIDE),
    *(f"{name}.{ticks}" for ticks in HALF_LIVES for name in (*AVERAGED, *ANCHORS)),
    *HABITS,
)
"""Of the symbol, as of the window's last tick."""
