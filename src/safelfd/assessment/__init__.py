"""Bounds from recorded episodes, with no model of the world."""
