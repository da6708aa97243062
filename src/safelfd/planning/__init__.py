"""Values, occupancies and optimal policies for known rewards."""
