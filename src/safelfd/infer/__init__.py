"""Point estimates of a reward: maximum causal entropy, and learning from failure."""
