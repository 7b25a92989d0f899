"""Readers of PC samples and thread traces."""
