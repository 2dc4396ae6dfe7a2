"""Users' files in, forecast tables out. Everything here goes through polars."""

from tickvane.adapters.files.reader import Loaded, read_events
from tickvane.adapters.files.summary import Summary
from tickvane.adapters.files.tables import Dialect
from tickvane.adapters.files.writer import check_destination, write_forecasts

__all__ = ["Dialect", "Loaded", "Summary", "check_destination", "read_events", "write_forecasts"]
