"""Next-bar volume forecasts and day-ahead plans."""
