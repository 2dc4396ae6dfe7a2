"""A study as `report.json`, as `report.html` and as text."""
