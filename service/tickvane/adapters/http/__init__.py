"""The HTTP side of the service: metrics, probes and the live page."""

from tickvane.adapters.http.board import Board
from tickvane.adapters.http.server import Health, serve_http

__all__ = ["Board", "Health", "serve_http"]
