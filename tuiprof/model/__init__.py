"""The vocabulary that every layer shares: profiles, selections, errors, names and units."""
