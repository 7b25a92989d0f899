"""The widgets that the explorer is built from."""
