"""Finding the bad episodes in a set of demonstrations."""
