"""Tempered Markov chains for any log-density."""
