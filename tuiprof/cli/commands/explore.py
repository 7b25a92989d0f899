"""The explorer."""

import typer

commands = typer.Typer()
