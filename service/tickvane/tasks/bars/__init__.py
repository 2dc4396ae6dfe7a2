"""Forecasts from OHLCV bars: the close, the direction, or the next local extremum."""
