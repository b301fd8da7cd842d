"""Other recognisers on the same audio."""
