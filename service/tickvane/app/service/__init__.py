"""The parts of the running service. `tickvane.app.serve` puts them together."""
