"""What a user states: the MDP, policies and demonstrations."""
