"""A regular package, since Raven installs a `tests` of its own that would hide it."""
