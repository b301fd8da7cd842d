"""The papers' own front ends, with their word matcher, clustering and synthesis."""
