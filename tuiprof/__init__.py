"""A terminal explorer for GPU profiles."""
