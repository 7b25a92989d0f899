"""The warnings that concern a selection, and what they mark."""
