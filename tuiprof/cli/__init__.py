"""Typer commands. They import Polars and Textual only when they run, so that --help is instant."""
