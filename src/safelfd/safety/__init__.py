"""From a posterior over rewards to decisions about policies."""
