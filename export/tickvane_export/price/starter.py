"""Rebuilds the price starter from the Chinese quotes, their test days left out."""

import tempfile
from datetime import datetime
from pathlib import Path

from tickvane.adapters.bundle import read_bundle, write_bundle
from tickvane.adapters.files import read_events
from tickvane_export.protocol import Effort, train
from tickvane_export.samples import Dataset

_FILE = "quotes-cn-3s.parquet"
_FIRST_TEST_DAY = datetime(2020, 4, 15)
_EFFORT = Effort(seeds=1, folds=0, placebo=False, epochs=12)


def rebuild(data: Path, out: Path) -> None:
    """The default network, trained for longer than by default. Only the bundle is kept."""
    loaded = read_events([data / _FILE], "quotes")
    quotes = Dataset(loaded.events, tz=loaded.tz or "UTC", until=_FIRST_TEST_DAY, name=_FILE)
    with tempfile.TemporaryDirectory() as folder:
        train("price", [quotes], Path(folder), effort=_EFFORT, name="price-starter")
        write_bundle(read_bundle(Path(folder)), out)
