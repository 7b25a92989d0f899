"""A report to hand on: its parts and charts, and how they are written as Markdown and HTML."""
