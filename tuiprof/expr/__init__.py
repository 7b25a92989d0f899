"""One small language for formulas and filters, compiled to null-safe Polars expressions."""
