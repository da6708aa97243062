"""Priors, the posterior over rewards, its updates and the model check."""
