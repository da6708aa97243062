"""Tempered chains on the unit L1 sphere, for any likelihood."""
