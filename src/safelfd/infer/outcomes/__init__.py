"""Rewards from labelled runs, without a model of the world."""
