"""Vector lanes, risk measures, and diagnostics for draws from Markov chains."""
