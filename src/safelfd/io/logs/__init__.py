"""From one table of logged steps to a problem and its demonstrations."""
