"""From a loss to a bound, and from a bound to a verdict."""
