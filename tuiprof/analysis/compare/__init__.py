"""Two profiles, or two selections of one, kernel by kernel."""
