"""What the explorer can show, and where each key leads from there."""
