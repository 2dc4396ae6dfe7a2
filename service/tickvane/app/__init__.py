"""Wiring: the service, replay and the command line."""
