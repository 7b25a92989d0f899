"""Times tuiprof against bare Polars. docs/performance.md gives the method and the figures."""
