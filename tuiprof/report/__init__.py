"""Output for people and programs: text tables, JSON, CSV, Markdown and Parquet."""
