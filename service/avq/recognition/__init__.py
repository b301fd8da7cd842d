"""Streams, the batched step that moves them, and their events."""
