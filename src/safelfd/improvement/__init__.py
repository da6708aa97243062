"""Searching for a safer policy, and confirming it."""
