"""What the tests of several areas give to commands."""

import polars as pl

SHORT_TRAINING = ["--max-steps", "30", "--seeds", "1", "--folds", "0"]


def frame_of(rows):
    """Events or forecasts as a table."""
    return pl.DataFrame({"symbol": rows.symbols, "ts": rows.ts, **rows.columns})
