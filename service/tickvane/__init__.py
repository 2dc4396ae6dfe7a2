"""Tickvane: streaming price and volume forecasts."""
