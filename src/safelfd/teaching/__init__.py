"""Whether the demonstrations suffice, and what to show next."""
