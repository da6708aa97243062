"""What the data say about a reward. Each kind of evidence is one term of the log-likelihood."""
