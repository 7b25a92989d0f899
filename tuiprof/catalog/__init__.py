"""Metric definitions as data, and their loader."""
