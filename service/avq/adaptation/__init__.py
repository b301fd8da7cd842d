"""Profiles, and learning a speaker from use."""
