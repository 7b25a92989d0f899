"""Makes the synthetic sample traces."""
