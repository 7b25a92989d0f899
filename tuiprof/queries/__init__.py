"""Each report, defined once for the command line, Python and the explorer."""
