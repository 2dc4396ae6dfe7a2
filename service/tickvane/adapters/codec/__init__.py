"""Messages on the wire: records to columns, and columns to records."""

import numpy as np

from tickvane.adapters.codec.decoder import Decoder
from tickvane.adapters.codec.encoder import encode_events, encode_forecasts
from tickvane.adapters.codec.history import decode_history, encode_history, history_symbol
from tickvane.values.records import Packed, Records


def warm_up() -> None:
    """Compile the codec's kernels."""
    values = Packed.of(
        [b'{"symbol":"A","ts":%b,"volume":1}' % ts for ts in (b"1700000000", b"2e9")]
    )
    zeros = np.zeros(len(values), np.int64)
    events, _ = Decoder("volume").decode(Records(values, values, zeros, zeros))
    encode_events(events)


__all__ = [
    "Decoder",
    "decode_history",
    "encode_events",
    "encode_forecasts",
    "encode_history",
    "history_symbol",
    "warm_up",
]
