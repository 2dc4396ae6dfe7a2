"""`tickvane` with its fencing broken on purpose, to show that the freeze scenario would notice."""

import os
from unittest.mock import patch

from tickvane.adapters.kafka import store
from tickvane.app.cli import main

if __name__ == "__main__":
    shared_id = store.transactional_id
    with patch.object(store, "transactional_id", lambda *of: f"{shared_id(*of)}/{os.getpid()}"):
        raise SystemExit(main())
