"""Carries the API over gRPC."""
