"""What every protocol shares: sessions, batching, limits, access and metrics."""
