"""Metrics over a selection."""
