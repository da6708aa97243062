"""Transitions that were counted, and values under their uncertainty."""
