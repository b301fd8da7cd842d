"""Carries the API over HTTP and WebSocket, and serves the console."""
