"""Accuracy and word latency."""
