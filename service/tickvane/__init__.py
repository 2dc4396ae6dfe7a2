"""Tickvane: streaming price and volume forecasts."""

import os

# ONNX Runtime reports usage to its maker unless told not to before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
