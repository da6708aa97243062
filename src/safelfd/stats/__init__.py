"""Risk measures, confidence bounds and diagnostics for draws from Markov chains."""
