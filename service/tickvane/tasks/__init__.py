"""The forecasting tasks, a folder each. Arrays in, arrays out."""
