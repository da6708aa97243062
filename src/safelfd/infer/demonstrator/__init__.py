"""How a demonstrator chooses, and the likelihood of their choices."""
